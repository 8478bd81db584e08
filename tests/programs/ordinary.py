"""Programs as people write them for NumPy. The tests change the import, and nothing else."""

import numpy as np


def adam(params, grads, m, v, t, lr=1e-3, beta1=0.9, beta2=0.999, eps=1e-8):
    t += 1
    for name in params:
        m[name] *= beta1
        m[name] += (1 - beta1) * grads[name]
        v[name][:] = beta2 * v[name] + (1 - beta2) * grads[name] ** 2
        m_hat = m[name] / (1 - beta1**t)
        v_hat = v[name] / (1 - beta2**t)
        params[name] -= lr * m_hat / (np.sqrt(v_hat) + eps)
        grads[name].fill(0)


def mlp_step(model, x, y, reg=1e-3, step=0.1):
    n = x.shape[0]
    hidden = np.maximum(0, np.dot(x, model["W1"]) + model["b1"])
    scores = np.dot(hidden, model["W2"]) + model["b2"]
    scores -= scores.max(axis=1, keepdims=True)
    probs = np.exp(scores)
    probs /= np.sum(probs, axis=1, keepdims=True)
    loss = -np.log(probs[range(n), y]).mean()

    dscores = probs
    dscores[np.arange(n), y] -= 1
    dscores /= n
    grads = {"W2": hidden.T.dot(dscores), "b2": dscores.sum(axis=0)}
    dhidden = np.dot(dscores, model["W2"].T)
    dhidden[hidden <= 0] = 0
    grads["W1"] = np.dot(x.T, dhidden)
    grads["b1"] = np.sum(dhidden, axis=0)
    for name in ("W1", "W2"):
        grads[name] += reg * model[name]
    for name, grad in grads.items():
        model[name] += -step * grad
    return loss


def im2col(x, size, pad):
    n, c, h, w = x.shape
    out_h, out_w = h + 2 * pad - size + 1, w + 2 * pad - size + 1
    img = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], "constant")
    col = np.zeros((n, c, size, size, out_h, out_w), dtype=x.dtype)
    for i in range(size):
        for j in range(size):
            col[:, :, i, j, :, :] = img[:, :, i : i + out_h, j : j + out_w]
    return col.transpose(0, 4, 5, 1, 2, 3).reshape(n * out_h * out_w, -1)


def col2im(col, shape, size, pad):
    n, c, h, w = shape
    out_h, out_w = h + 2 * pad - size + 1, w + 2 * pad - size + 1
    col = col.reshape(n, out_h, out_w, c, size, size).transpose(0, 3, 4, 5, 1, 2)
    img = np.zeros((n, c, h + 2 * pad, w + 2 * pad))
    for i in range(size):
        for j in range(size):
            img[:, :, i : i + out_h, j : j + out_w] += col[:, :, i, j, :, :]
    return img[:, :, pad : h + pad, pad : w + pad]


def cnn_gradients(x, filters, dense, labels):
    n, _, h, w = x.shape
    f = len(filters)
    col = im2col(x, 3, 1)
    conv = (col @ filters.reshape(f, -1).T).reshape(n, h, w, f).transpose(0, 3, 1, 2)
    mask = conv <= 0
    act = conv.copy()
    act[mask] = 0
    windows = act.reshape(n, f, h // 2, 2, w // 2, 2).transpose(0, 1, 2, 4, 3, 5).reshape(-1, 4)
    winner = np.argmax(windows, axis=1)
    pooled = np.max(windows, axis=1).reshape(n, -1)
    logits = pooled @ dense
    p = np.exp(logits - logits.max(1, keepdims=True))
    p /= p.sum(1, keepdims=True)

    onehot = np.zeros_like(p)
    onehot[np.arange(n), labels] = 1
    dlogits = (p - onehot) / n
    dpooled = dlogits @ dense.T
    dwindows = np.zeros((dpooled.size, 4))
    dwindows[np.arange(winner.size), winner.flatten()] = dpooled.flatten()
    dact = dwindows.reshape(n, f, h // 2, w // 2, 2, 2).transpose(0, 1, 2, 4, 3, 5)
    dact = dact.reshape(conv.shape)
    dact[mask] = 0
    dout = dact.transpose(0, 2, 3, 1).reshape(-1, f)
    dfilters = (col.T @ dout).T.reshape(filters.shape)
    return col2im(dout @ filters.reshape(f, -1), x.shape, 3, 1), dfilters, pooled.T @ dlogits


def jacobi(steps, a, b):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.25 * (b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])
        a[0, :] = a[1, :]
        a[:, -1] = 0


def wave(u, before, courant, steps):
    after = np.empty_like(u)
    history = np.zeros((steps, len(u)))
    for n in range(steps):
        after[1:-1] = 2 * u[1:-1] - before[1:-1] + courant**2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        after[0] = after[-1] = 0
        before, u, after = u, after, before
        history[n] = u
    return history


def floyd_warshall(dist):
    n = dist.shape[0]
    via = np.full((n, n), -1)
    np.fill_diagonal(dist, 0)
    for k in range(n):
        detour = np.add.outer(dist[:, k], dist[k, :])
        shorter = detour < dist
        dist[shorter] = detour[shorter]
        via[shorter] = k
    return via


def nbody_step(pos, vel, mass, dt, softening=0.0, box=1.5):
    x, y, z = pos[:, 0:1], pos[:, 1:2], pos[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inv_r3 = dx**2 + dy**2 + dz**2 + softening**2
    inv_r3[inv_r3 > 0] = inv_r3[inv_r3 > 0] ** (-1.5)
    acc = np.hstack(((dx * inv_r3) @ mass, (dy * inv_r3) @ mass, (dz * inv_r3) @ mass))
    vel += acc * dt
    pos += vel * dt
    outside = np.abs(pos) > box
    vel[outside] *= -1
    np.clip(pos, -box, box, out=pos)
    return 0.5 * np.sum(mass * vel**2), x.mean()


def kmeans(points, centres, iterations):
    k = len(centres)
    for _ in range(iterations):
        distances = np.linalg.norm(points[:, None, :] - centres[None, :, :], axis=2)
        labels = distances.argmin(axis=1)
        sums = np.zeros_like(centres)
        counts = np.zeros(k)
        np.add.at(sums, labels, points)
        np.add.at(counts, labels, 1)
        used = counts > 0
        centres[used] = sums[used] / counts[used, None]
    return labels


def decode(weights, cache, token, pos):
    x = weights["embed"][token] + weights["position"][pos]
    for layer, (wqkv, wo) in enumerate(weights["layers"]):
        _, _, heads, length, size = cache.shape
        q, k, v = np.split(x @ wqkv, 3)
        cache[layer, 0, :, pos] = k.reshape(heads, size)
        cache[layer][1][:, pos : pos + 1] = v.reshape(heads, 1, size)
        keys, values = cache[layer]
        scores = np.einsum("hd,htd->ht", q.reshape(heads, size), keys) / np.sqrt(size)
        scores[:, np.arange(length) > pos] = -np.inf
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        attention /= attention.sum(-1, keepdims=True)
        x += np.einsum("ht,htd->hd", attention, values).reshape(-1) @ wo
    return np.argmax(weights["embed"] @ x), x
