"""Networks in plain PyTorch, with random weights: a U-Net, a detector and a recurrent tagger."""

from __future__ import annotations

from typing import Any

from refcomp.extras import require_extra

torch = require_extra("torch", "models")
nn, functional = torch.nn, torch.nn.functional
Module: Any = nn.Module


def conv(before: int, after: int, size: int = 3, stride: int = 1, activation: Any = nn.SiLU) -> Any:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), activation())


def calibrated(module: Any, size: int) -> Any:
    """Give batch norms the statistics of their inputs, as training would.

    Otherwise the signal fades layer by layer, and a wrong first layer would go unnoticed.
    """
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.randn(2, 3, size, size))
    return module


class UNet(Module):
    """Upsampling is a transposed convolution and a bilinear resize, by turns."""

    def __init__(self, width: int, depth: int, classes: int = 2) -> None:
        super().__init__()

        def block(before: int, after: int) -> Any:
            first = conv(before, after, activation=nn.ReLU)
            return nn.Sequential(first, conv(after, after, activation=nn.ReLU))

        def doubling(level: int, channels: int) -> Any:
            if level % 2 == 0:
                return nn.ConvTranspose2d(2 * channels, channels, 2, stride=2)
            resize = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
            return nn.Sequential(resize, nn.Conv2d(2 * channels, channels, 1))

        widths = [width * 2**level for level in range(depth)]
        self.stem = block(3, width)
        self.down = nn.ModuleList(block(n, 2 * n) for n in widths)
        self.doubling = nn.ModuleList(doubling(level, n) for level, n in enumerate(widths))
        self.up = nn.ModuleList(block(2 * n, n) for n in widths)
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, image: Any) -> Any:
        x, skipped = self.stem(image), []
        for down in self.down:
            skipped.append(x)
            x = down(functional.max_pool2d(x, 2))
        for doubling, up in zip(self.doubling[::-1], self.up[::-1], strict=True):
            x = up(torch.cat([skipped.pop(), doubling(x)], 1))
        return self.head(x)


class CrossStage(Module):
    """Half of the channels go through a residual block, and all that was made is merged."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        half = after // 2
        self.enter, self.merge = conv(before, after, 1), conv(3 * half, after, 1)
        self.residual = nn.Sequential(conv(half, half), conv(half, half))

    def forward(self, x: Any) -> Any:
        kept, worked = self.enter(x).chunk(2, 1)
        return self.merge(torch.cat([kept, worked, worked + self.residual(worked)], 1))


class Detector(Module):
    """Like YOLO: a feature pyramid, boxes decoded on each level's grid, and the best `k` kept."""

    BINS = 16  # each side of a box is a distribution over this many distances

    def __init__(self, width: int, levels: int, classes: int, k: int) -> None:
        super().__init__()
        self.classes, self.k = classes, k
        widths = [width * 2**level for level in range(2, 2 + levels)]
        self.stem = nn.Sequential(conv(3, width, stride=2), conv(width, 2 * width, stride=2))
        self.stages = nn.ModuleList(
            nn.Sequential(conv(n // 2, n, stride=2), CrossStage(n, n)) for n in widths
        )
        self.pooled = conv(2 * widths[-1], widths[-1], 1)
        self.necks = nn.ModuleList(CrossStage(3 * n, n) for n in widths[:-1])
        self.heads = nn.ModuleList(
            nn.Sequential(conv(n, widths[0]), nn.Conv2d(widths[0], 4 * self.BINS + classes, 1))
            for n in widths
        )

    def forward(self, image: Any) -> Any:
        x, pyramid = self.stem(image), []
        for stage in self.stages:
            pyramid.append(x := stage(x))
        pyramid[-1] = self.pooled(torch.cat([x, functional.max_pool2d(x, 5, 1, 2)], 1))
        for level in reversed(range(len(self.necks))):
            coarse = functional.interpolate(pyramid[level + 1], scale_factor=2.0)
            pyramid[level] = self.necks[level](torch.cat([pyramid[level], coarse], 1))
        found = [
            self.decoded(head(x), stride=image.shape[-1] // x.shape[-1])
            for head, x in zip(self.heads, pyramid, strict=True)
        ]
        boxes, scores = torch.cat(found, 1).split([4, self.classes], -1)
        scores, labels = scores.max(-1)
        scores, best = scores.topk(self.k)
        return boxes.gather(1, best[..., None].expand(-1, -1, 4)), scores, labels.gather(1, best)

    def decoded(self, x: Any, stride: int) -> Any:
        """For each cell of the grid, a box's corners and then each class's score."""
        rows, columns = torch.meshgrid(*map(torch.arange, x.shape[2:]), indexing="ij")
        centres = torch.stack([columns, rows], -1).flatten(0, 1) + 0.5
        sides, logits = x.flatten(2).transpose(1, 2).split([4 * self.BINS, self.classes], -1)
        chances = sides.unflatten(-1, (4, self.BINS)).softmax(-1)
        before, after = (chances * torch.arange(self.BINS)).sum(-1).chunk(2, -1)
        corners = torch.cat([centres - before, centres + after], -1) * stride
        return torch.cat([corners, logits.sigmoid()], -1)


class Tagger(Module):
    """A tag for each word, from two bidirectional recurrent layers."""

    def __init__(self, cell: str, words: int, width: int, tags: int = 17) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.layers = getattr(nn, cell)(width, width, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * width, tags)

    def forward(self, input_ids: Any) -> Any:
        return self.head(self.layers(self.embedding(input_ids))[0]).log_softmax(-1)


class Outputs(Module):
    """A model from `transformers`, with tensors by position and only the named results."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str], **fixed: Any) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs, self.fixed = model, inputs, outputs, fixed

    def forward(self, *tensors: Any) -> Any:
        results = self.model(**dict(zip(self.inputs, tensors, strict=True)), **self.fixed)
        return tuple(results[name] for name in self.outputs)
