"""Patterns for the statements of random NumPy programs. Every traceable function is in one.

`{a|b}` is a choice, and `$x` a hole, which `writer.Holes` fills. A pattern need not always give a
valid statement: the writer runs each in NumPy, and drops those that raise.
"""

from __future__ import annotations


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().splitlines()]


VIEWS = _lines("""
    $x[$basic]
    $x[$basic]
    $x[$basic][{::-1|1:|...|0}]
    $x.{T|mT|real|imag}
    $x.reshape($shape{|, order=$order})
    np.reshape($x, $shape{|, order=$order|, copy=$bool})
    $x.{ravel|flatten|copy}({|$order})
    np.{ravel|copy}($x{|, $order})
    $x.transpose({|$perm|*$perm})
    np.transpose($x{|, $perm})
    np.{moveaxis|rollaxis|swapaxes}($x, $axis, $axis)
    $x.swapaxes($axis, $axis)
    np.{matrix_transpose|linalg.matrix_transpose|flipud|fliplr|real|imag}($x)
    np.{atleast_1d|atleast_2d|atleast_3d}($x)
    np.{expand_dims|squeeze|flip}($x, $axes)
    $x.{squeeze|conj|conjugate}()
    np.{broadcast_to($x, (2, *np.shape($x)))|broadcast_arrays($x, $y)}
    {np.diagonal($x, |$x.diagonal(}$int{|, $axis, $axis})
    np.{diag($x, |linalg.diagonal($x, offset=}$int)
    np.rot90($x, $int{|, ($axis, $axis)})
    np.{split|array_split}($x, {$count|[1]|[1, 3]}, $axis)
    np.{hsplit|vsplit|dsplit}($x, {$count|[1]})
    np.unstack($x, axis=$axis)
    np.lib.stride_tricks.sliding_window_view($x, $count, $axis)
    {$x.astype(|np.astype($x, }{$dtype|$x.dtype}{|, copy=False})
    np.meshgrid($vector, $vector{|, indexing='ij'|, sparse=True|, copy=False})
    $x.to_device('cpu')
""")

WRITES = _lines("""
    $x[$basic] = $part
    $x[$key] = $part
    $x[$key] = $scalar
    $x[$key] $arithmetic= {$part|$scalar}
    $x[$basic] $arithmetic= {$part|$scalar}
    $x $arithmetic= $y
    $x[...] = $y
    $x[{1:|:-1|::-1}] {=|+=|-=} $x[{1:|:-1|::-1}]
    $x.{T|flat|real}[{$int|::2|1:}] = $scalar
    $x.{ravel()|reshape($shape)|T.reshape(-1)}[{0|-1|::2}] = $scalar
    $x[$mask] {=|+=|*=} {$scalar|$x[$mask]}
    $x.fill($scalar)
    np.{$binary($x, $y|$unary($x}, out=$out{||, casting='unsafe'})
    np.{$binary(np.copy($x), $apart|$unary(np.copy($x)}, out=$out, where=$mask)
    np.{add|multiply|maximum}($x, {$apart|$scalar}, out=$x, where=$mask)
    np.{add|subtract|multiply|maximum|minimum|bitwise_xor|fmax}.at($x, $key, {$scalar|$part})
    np.{negative|absolute}.at($x, $ids)
    np.copyto($x, $y{|, where=$mask|, casting='unsafe'})
    np.{putmask|place}($x, $mask, {$apart|$vector.copy()})
    {np.put($x, |$x.put(}$ids, {$scalar|$vector.copy()}{|, mode=$mode})
    np.put_along_axis($x, $along, {$scalar|$y}, $same_axis)
    np.fill_diagonal($x, {$scalar|$vector.copy()}{|, wrap=True})
    $x.sort({|axis=$axis})
    np.nan_to_num($x, copy=False)
    $x @= $x.mT
""")

ARITHMETIC = _lines("""
    {$x $operator $y|$y $operator $x}
    {$x $operator $y|$y $operator $x}
    {-|+|~}$x
    {abs($x)|divmod($x, $y)|$x ** $count|$x ** 0.5|2 ** $x}
    np.$unary($x{||, dtype=$dtype})
    np.$unary($x)
    np.$binary({$x, $y|$y, $x}{||, dtype=$dtype})
    np.$binary($x, $y)
    np.$binary.outer($vector, $vector)
    np.where({$mask|$x}, {$x, $y|$y, $x|$y, $y})
    np.select([$mask, $mask], [$x, $y]{|, $scalar})
    {np.clip($x, |$x.clip(}{$y, $y|None, $y|$y, None})
    {np.round($x, |np.around($x, |$x.round(}$int)
    np.nan_to_num($x{|, nan=$scalar|, posinf=9, neginf=-9})
    np.{isclose|allclose|array_equal}($x, $y{|, equal_nan=True})
    np.array_equiv($x, $y)
    np.{isposinf|isneginf|sinc|fix|isreal|iscomplex|isrealobj|iscomplexobj}($x)
    {np.choose(abs($ids) % 2, |(abs($ids) % 2).choose(}[$scalar, $x.ravel()[0]]{|, mode=$mode})
    np.{ndim|shape|size}($x)
    np.can_cast($x.dtype, np.result_type($x, $y))
    np.{zeros_like|ones_like}($x{|, $dtype|, shape=(2, 3)})
    np.full_like($x, $y{|, $dtype})
    np.empty_like($x).shape
""")

REDUCTIONS = _lines("""
    {np.sum($x, |np.prod($x, |$x.sum(|$x.prod(}$axes$reducing{|, dtype=$dtype|, initial=$scalar})
    np.{max|min|amax|amin|nanmax|nanmin}($x, $axes$reducing{|, initial=$scalar})
    $x.{max|min|any|all}($axes$reducing)
    np.{any|all|ptp|count_nonzero|median|nanmedian}($x, $axes{|, keepdims=True})
    np.{argmax|argmin|nanargmax|nanargmin}($x{|, $axis}{|, keepdims=True})
    $x.{argmax|argmin|cumsum|cumprod}({|$axis})
    np.{mean|nanmean|nansum|nanprod}($x, $axes$reducing{|, dtype=$dtype})
    np.{var|std|nanvar|nanstd}($x, $axes$reducing{|, ddof=1|, dtype=$dtype})
    $x.{mean|var|std}($axes$reducing)
    np.average($x, $axes{|, weights=abs($x) + 1}{|, returned=True|, keepdims=True})
    np.{cumsum|cumprod|nancumsum|nancumprod}($x{|, $axis}{|, dtype=$dtype})
    np.{cumulative_sum|cumulative_prod}($x, axis=$axis{|, include_initial=True|, dtype=$dtype})
    np.$reducer.{reduce|accumulate}($x{|, $axis}{||, dtype=$dtype})
    np.$reducer.reduceat($x, {[0]|[0, 1]|[1, 0, 1]}{|, $axis})
    np.{quantile|nanquantile}($x, {0.5|0.25|[0, 0.75, 1]}, $axes{|, method=$method})
    np.{percentile|nanpercentile}($x, {50|25|[0, 75]}, $axes{|, keepdims=True})
    np.linalg.{norm($x, $norm, $axes|vector_norm($x, ord=$norm|matrix_norm($x}{|, keepdims=True})
    {np.trace($x, |$x.trace(|np.linalg.trace($x, offset=}$int)
    np.apply_along_axis({np.sum|np.flip|np.cumsum}, $axis, $x)
""")

PRODUCTS = _lines("""
    {$x @ $x.mT|$x @ $z|$matrix.T @ $matrix|$vector @ $x|$x @ $vector}
    np.{matmul|linalg.matmul|dot|inner|outer|vdot|kron|linalg.outer}($x, {$x|$z|$x.T|$y})
    $x.dot({$x.T|$z|$scalar})
    np.{vecdot|linalg.vecdot|cross|linalg.cross}($x, {$x[::-1]|$y}{|, axis=$axis})
    np.{matvec($x, $x[..., 0, :])|vecmat($x[..., 0], $x)}
    np.{tensordot|linalg.tensordot}($x, {$x|$x.T|$z}, axes={0|1|2|([$same_axis], [$same_axis])})
    np.einsum({'...i,...i'|'ij,kj'|'i...,i...->...'|'ij,ij->ji'|'ijk,ilk->lj'}, $x, {$x|$y})
    np.einsum({'ii'|'ii->i'|'ij->ji'|'i...->...'|'...i->i...'|'ijk->kj'}, $x)
    np.linalg.{matrix_power($x @ $x.mT, $count)|multi_dot([$x, $x.T, $x])}
    np.{convolve|correlate}($vector, $vector{|, 'full'|, 'same'|, 'valid'})
    np.cov($x{|, $x[::-1]}{|, rowvar=False|, bias=True|, ddof=0})
    np.corrcoef($x{|, rowvar=False})
    np.polyval($vector[:3], $x)
    np.{polyder|polyint}($vector{|, $count})
    np.{polyadd|polysub}($vector, $vector)
    np.vander($vector[:4]{|, $count}{|, increasing=True})
""")

ARRANGING = _lines("""
    $x[$key]
    $x[$key]
    $x.flat[{$int|$ids|::2}]
    {np.take($x, |$x.take(}$ids{|, $axis}{||, mode=$mode})
    np.take_along_axis($x, $along, $same_axis)
    {np.compress([True, False], $x|$x.compress([False, True]}{|, $axis})
    np.{concatenate|stack}([$x, {$x|$y|$z}]{|, $axis|, None}{||, dtype=$dtype})
    np.{hstack|vstack|dstack|column_stack|block}([$x, {$x|$y|$z}])
    np.block([[$x, $y], [$y, $x]])
    np.append($x, $y{|, $axis})
    np.roll($x, {$int|($int, $int)}, $axes)
    {np.repeat($x, |$x.repeat(}{$count|[2, 0]|[1, 0, 2]}{|, $axis})
    np.{tile|resize}($x, {$count|($count, $count)})
    np.{tril|triu|diagflat}($x, $int)
    $x[np.{diag_indices_from($x|tril_indices_from($x, $int|triu_indices_from($x, $int})]
    $x[np.ix_($flat_ids, $flat_ids)]
    np.delete($x, {$int|[0, -1]|slice(1, None, 2)}{|, $axis})
    np.insert($x, {$int|[0, 1]|[1]}, {$scalar|$y}{|, $axis})
    np.pad($x, {$count|(1, 2)|(0, 4)}{|, constant_values=$scalar|, $padding})
    np.fft.{fftshift|ifftshift}($x, $axes)
    np.unravel_index(abs($ids), (3, 4){|, 'F'})
    np.ravel_multi_index((abs($ids), abs($ids)), (4, 5){|, $mode}{|, order='F'})
    np.diff($x, $count, $axis{|, prepend=$scalar|, append=$x})
    np.ediff1d($x{|, to_end=$vector|, to_begin=$scalar})
    np.gradient($x{|, 0.5}, axis=$axes{|, edge_order=2})
    np.trapezoid($x{|, $x|, dx=0.5}, axis=$axis)
    np.unwrap($x{|, period=4}, axis=$axis)
    np.{linspace|logspace|geomspace}($x, $y, $count + 1{|, endpoint=False|, axis=-1})
""")

SORTING = _lines("""
    np.sort($x{|, $axis|, None})
    {np.argsort($x, |$x.argsort(}{$axis|None}, {kind='stable'|stable=True})
    np.take(np.partition($x, 1, $same_axis), 1, $same_axis)
    $x.ravel()[{np.argpartition($x.ravel(), 1)|$x.ravel().argpartition(1)}[1]]
    (lambda copy: copy.partition(0) or copy[..., 0])($x.copy())
    np.lexsort(($x, {$x[::-1]|$mask}){|, $axis})
    {np.searchsorted(np.sort($vector), |np.sort($vector).searchsorted(}$y{|, 'right'})
    np.digitize($x, {[-1, 0, 2]|[2, 0.5, -1]|np.sort($vector)}{|, right=True})
    np.isin($x, {$z|[0, 1, 2]}{|, invert=True})
    np.interp($x, [-2, 0, 2], {[1, -1, 4]|$vector[:3]}{|, left=7|, period=8})
    np.bincount(abs($flat_ids){|, $vector[:2]}, minlength=9)
    np.{histogram|histogram_bin_edges}($x, {4|[-2, 0, 1, 3]}{|, range=(-4, 4)})
    np.histogram($x, 4, (-2, 2), {weights=$x|density=True})
    np.histogram2d($vector, $vector, 2, [[-4, 4], [-2, 2]])
""")

MAKING = _lines("""
    np.{zeros|ones}({np.shape($x)|3|(2, 3)}{|, $dtype}{||, order='F'})
    np.full(np.shape($x), $y{|, $dtype})
    np.{array|asarray|asanyarray|ascontiguousarray|asfortranarray}($x{||, $dtype})
    np.array([{$x, $x|$x, $y|$scalar, $x.sum()}]{|, $dtype})
    np.{float32|float64|int32|uint8|bool}($x)
    np.{arange($count + 2|eye($count|identity($count|tri($count}{|, dtype=$dtype})
""")
"""These are traced only if `np` is `refcomp.numpy`."""

WEIGHTS = [
    (VIEWS, 22),
    (WRITES, 26),
    (ARITHMETIC, 18),
    (REDUCTIONS, 11),
    (PRODUCTS, 6),
    (ARRANGING, 12),
    (SORTING, 5),
    (MAKING, 4),
]
