"""Why the best-known functions that cannot be traced cannot, and what to write instead."""

from refcomp.tracing.tracer import ADVICE

_OUTSIDE = "Call it outside the trace, and pass its result in."
_REASONS = {
    "Its shape would depend on the data. Keep the shape, with a mask and np.where(mask, x, 0).": (
        "flatnonzero trim_zeros unique_all unique_counts unique_inverse unique_values "
        "intersect1d union1d setdiff1d setxor1d"
    ),
    "The shape of each piece would depend on the data. Write np.select(conditions, choices).": (
        "piecewise"
    ),
    f"Fourier transforms need complex numbers, which are not supported. {_OUTSIDE}": (
        "fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn hfft ihfft"
    ),
    f"Complex numbers are not supported. {_OUTSIDE}": "angle sort_complex roots",
    f"It needs a matrix factorisation, and those are not supported. {_OUTSIDE}": (
        "cholesky cond det eig eigh eigvals eigvalsh inv lstsq matrix_rank pinv polyfit qr "
        "slogdet solve svd svdvals tensorinv tensorsolve"
    ),
}
ADVICE.update({name: reason for reason, names in _REASONS.items() for name in names.split()})
