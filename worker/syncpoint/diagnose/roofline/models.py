"""Counts an operator's FLOPs and bytes from its arguments.

Bytes are the least that it must move: each input read once, and each output written once. So an operator
that makes several passes, or builds a large temporary, shows as inefficient.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from syncpoint.protocol.operators import Operator, Tensor

Family = Literal["matmul", "convolution", "attention", "copy", "transfer", "other"]


class OperatorWork(NamedTuple):
    family: Family
    flops: float
    bytes: float
    # The dtype in which it multiplies matrices. Any other arithmetic is too little to be its limit.
    dtype: str | None = None
    # How often even the best known algorithm must move those bytes.
    passes: int = 1


class Allocated(NamedTuple):
    # The bytes that the operator allocated and returned.
    output_bytes: int
    # The size of each block that is alive, by its address.
    blocks: Mapping[int, int]

    def bytes_of(self, tensors: Iterable[Tensor]) -> int:
        """`x + x` reads x once, and views that overlap, as in `x[1:] - x[:-1]`, no more than their block."""
        by_block = Counter[int]()
        for tensor in set(tensors):
            by_block[tensor.address] += tensor.bytes if tensor.on_gpu else 0
        return sum(min(size, self.blocks.get(address, size)) for address, size in by_block.items())


_Model = Callable[[Operator, Allocated], OperatorWork | None]

# The position of the first factor.
_MATMULS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "_scaled_mm", "_int_mm"), 0),
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv", "_addmm_activation"), 1),
}
# The position of `is_causal`.
ATTENTION = {
    "_scaled_dot_product_attention_math": 5,
    "_scaled_dot_product_flash_attention": 4,
    "_scaled_dot_product_flash_attention_backward": 11,
    "_scaled_dot_product_efficient_attention": 6,
    "_scaled_dot_product_efficient_attention_backward": 11,
    "_scaled_dot_product_cudnn_attention": 6,
    "_scaled_dot_product_cudnn_attention_backward": 14,
}
# These do arithmetic that no model here counts, or move an amount that their arguments do not show.
_UNMODELLED = re.compile(
    r"linalg(?!_vector_norm)|fft|rnn|lstm|gru|ctc|cdist|pdist|solve|cholesky|triangular|sparse|nested|unique"
    r"|^_trilinear|mm(_|$)|matmul|linear$|conv(\d|_|olution)|attention|transformer|embedding_bag"
)
_COPIES = re.compile(r"(_foreach_)?copy_?|cat|_chunk_cat|flip|roll")
_WRITES_ONLY = re.compile(r"(_foreach_)?(copy|fill|zero|normal|uniform|bernoulli|random|exponential)_")
# They read no more of their first argument than they return.
_GATHERS = re.compile(r"index|index_select|gather|take|masked_select|nll_loss(2d)?_forward|grid_sampler_\dd")
# They touch no more of their first argument than the other arguments hold.
_SCATTERS = re.compile(r"_index_put_impl_|(index_(put|add|copy|fill|reduce)|scatter(_add|_reduce)?|put)_")
# Their second argument gives only a shape.
_IGNORES_INPUT = re.compile(r"(nll_loss(2d)?|_?(adaptive_)?(avg|max)_pool\dd(_with_indices)?)_backward")
# torch sorts a row up to this long within one block's shared memory.
_LONGEST_LOCAL_SORT = 4096
# FLOPs for each element of the largest argument. The first that matches is used, and otherwise 1.
_FLOPS_PER_ELEMENT = (
    (re.compile(r"_fused_(adam|adagrad)"), 12),
    (re.compile(r"norm_backward"), 10),
    (re.compile(r"(batch|layer|group|rms)_norm|softmax|_fused_sgd"), 5),
)


def short_name(operator: Operator) -> str:
    return operator.name.removeprefix("aten::")


def has_own_model(operator: Operator) -> bool:
    """Says whether its model covers all that runs within it, such as a convolution's layout conversions."""
    return _own_model(operator) is not None


def wrappers(chain: Sequence[Operator]) -> Iterator[Operator]:
    """Yields those that call their own kind again with other arguments, as under autocast and vmap."""
    modelled = [(operator, model) for operator in chain if (model := _own_model(operator))]
    return (outer for (outer, model), (_, inner) in itertools.pairwise(modelled) if model is inner)


def is_in_place(name: str) -> bool:
    return name.startswith("__i") if name.startswith("__") else name.endswith("_")


def dimension_of(operator: Operator, after: int = 0) -> int | None:
    """Returns its `dim`, counted from the first. That must follow `after` other integer arguments."""
    integers = (value for value in operator.arguments.values if type(value) is int)
    given = next(itertools.islice(integers, after, None), None)
    dimensions = len(operator.tensors[0].sizes) if operator.tensors else 0
    return given % dimensions if given is not None and dimensions else None


def work_of(operator: Operator, allocated: Allocated) -> OperatorWork | None:
    """Returns None if there is no model for it."""
    tensors = operator.tensors
    if not operator.name.startswith("aten::") or any(len(one.strides) != len(one.sizes) for one in tensors):
        return None
    try:
        return (_own_model(operator) or _streaming)(operator, allocated)
    except (LookupError, TypeError, ValueError):
        # Another version of torch may give it other arguments.
        return None


def _own_model(operator: Operator) -> _Model | None:
    name = short_name(operator)
    if name.rstrip("_") in _MATMULS:
        return _matmul
    if name in ATTENTION:
        return _attention
    # TorchScript calls it directly.
    if name == "_convolution" and not (operator.caller and operator.caller.name == "aten::convolution"):
        return _convolution
    return {"convolution": _convolution, "convolution_backward": _convolution_backward}.get(name)


def factors(matmul: Operator) -> tuple[Tensor, Tensor]:
    first = _MATMULS[short_name(matmul).rstrip("_")]
    [a], [b] = matmul.arguments.tensors[first : first + 2]
    return a, b


def _matmul(operator: Operator, allocated: Allocated) -> OperatorWork:
    a, b = factors(operator)
    columns = b.sizes[-1] if len(b.sizes) > 1 else 1
    written = math.prod(a.sizes[:-1]) * columns * a.element_bytes
    read = allocated.bytes_of([a, b, *operator.arguments.tensors[0]])
    return OperatorWork(
        "matmul", 2 * a.elements * columns, read + min(written, allocated.output_bytes or written), a.dtype
    )


def _convolution(operator: Operator, _: Allocated) -> OperatorWork:
    [image], [weight] = operator.arguments.tensors[:2]
    stride, padding, dilation, is_transposed, extra, groups = operator.arguments.values[3:9]
    sides, window = image.sizes[2:], weight.sizes[2:]
    steps, pads, gaps, extras = (_per_side(one, len(sides)) for one in (stride, padding, dilation, extra))
    reach = [gap * (width - 1) + 1 - 2 * pad for width, pad, gap in zip(window, pads, gaps, strict=True)]
    if is_transposed:
        out = [(n - 1) * s + r + e for n, s, r, e in zip(sides, steps, reach, extras, strict=True)]
        channels = weight.sizes[1] * _per_side(groups, 1)[0]
    else:
        out, channels = (
            [(n - r) // s + 1 for n, s, r in zip(sides, steps, reach, strict=True)],
            weight.sizes[0],
        )
    positions = image.sizes[0] * math.prod(sides if is_transposed else out)
    written = image.sizes[0] * channels * math.prod(out) * image.element_bytes
    moved = _convolved_bytes(image, weight, positions) + weight.bytes + written
    return OperatorWork("convolution", 2 * positions * weight.elements, moved, image.dtype)


def _convolution_backward(operator: Operator, _: Allocated) -> OperatorWork:
    [gradient], [image], [weight] = operator.arguments.tensors[:3]
    is_transposed, wanted = operator.arguments.values[7], operator.arguments.values[10]
    for_image, for_weight = _per_side(wanted, 3)[:2]
    positions = image.sizes[0] * math.prod((image if is_transposed else gradient).sizes[2:])
    moved = gradient.bytes + (for_image + for_weight) * weight.bytes
    moved += for_image * image.bytes + for_weight * _convolved_bytes(image, weight, positions)
    flops = 2 * positions * weight.elements * (for_image + for_weight)
    return OperatorWork("convolution", flops, moved, image.dtype)


def _convolved_bytes(image: Tensor, weight: Tensor, positions: int) -> int:
    """A stride that is wider than the window skips part of the image."""
    return min(image.bytes, positions * math.prod(weight.sizes[2:]) * image.sizes[1] * image.element_bytes)


def _per_side(value: object, sides: int) -> Sequence[int]:
    values: list[Any] = value if isinstance(value, list) else [value]
    return [int(one) for one in (values * sides if len(values) == 1 else values)]


def _attention(operator: Operator, allocated: Allocated) -> OperatorWork:
    """Leaves out what a causal mask hides, and the scores that a fused backward computes again."""
    name = short_name(operator)
    is_backward = name.endswith("_backward")
    [query], [key], [value] = operator.arguments.tensors[is_backward : is_backward + 3]
    queries, keys = query.sizes[-2], key.sizes[-2]
    pairs = queries * keys
    if operator.arguments.values[ATTENTION[name]]:
        pairs -= min(queries, keys) * (2 * keys - min(queries, keys) - 1) // 2
    heads = math.prod(query.sizes[:-2])
    flops = 2 * heads * pairs * (query.sizes[-1] + value.sizes[-1])
    moved = allocated.bytes_of(operator.tensors)
    if is_backward:
        return OperatorWork(
            "attention", 2 * flops, moved + query.bytes + key.bytes + value.bytes, query.dtype
        )
    written = heads * queries * value.sizes[-1] * query.element_bytes
    return OperatorWork("attention", flops, moved + written, query.dtype)


def _streaming(operator: Operator, allocated: Allocated) -> OperatorWork | None:
    """Models whatever passes over its tensors: elementwise work, reductions, norms, indexing and copies."""
    name, arguments, output_bytes = short_name(operator), operator.arguments.tensors, allocated.output_bytes
    if _UNMODELLED.search(name):
        return None
    first, others = (arguments[0] if arguments else []), [one for given in arguments[1:] for one in given]
    if name == "_local_scalar_dense" or (name == "copy_" and first[0].on_gpu != others[0].on_gpu):
        return OperatorWork("transfer", 0, min(one.bytes for one in operator.tensors))
    own, rest = allocated.bytes_of(first), allocated.bytes_of(others)
    if _SCATTERS.fullmatch(name):
        places = _scattered_elements(operator, first[0], others)
        return OperatorWork("other", 0, rest + min(own, places * first[0].element_bytes)) if places else None
    if _GATHERS.fullmatch(name):
        # With `out=`, the output is among the others.
        written = output_bytes or (others[-1].bytes if others else 0)
        return OperatorWork("other", 0, min(own, written) + rest + output_bytes)
    if _IGNORES_INPUT.fullmatch(name):
        arguments = [first, *arguments[2:]]
    moved = allocated.bytes_of(one for given in arguments for one in given) + output_bytes
    if name.startswith(("_fused_adam", "_fused_sgd", "_fused_adagrad")):
        # It writes all that it reads, but for the gradients.
        moved = 2 * moved - allocated.bytes_of(arguments[1])
    elif is_in_place(name) and not _WRITES_ONLY.fullmatch(name):
        moved += own
    if _COPIES.fullmatch(name):
        return OperatorWork("copy", 0, moved)
    elements = max((sum(one.elements for one in given if one.on_gpu) for given in arguments), default=0)
    each = next((flops for pattern, flops in _FLOPS_PER_ELEMENT if pattern.search(name)), 1)
    flops = 0 if _WRITES_ONLY.fullmatch(name) else each * elements
    return OperatorWork("other", flops, moved, passes=_sorting_passes(operator) if name == "sort" else 1)


def _scattered_elements(operator: Operator, target: Tensor, others: Sequence[Tensor]) -> int | None:
    """Returns how many elements it writes, if its arguments show that."""
    name, largest = short_name(operator), max(others, key=lambda tensor: tensor.elements)
    if name == "index_fill_":
        return largest.elements * target.elements // max(1, target.sizes[dimension_of(operator) or 0])
    if "index_put" in name:
        # The profiler does not record a list of indices, so a broadcast may go to any number of places.
        is_backward = any("Backward" in one.name for one in operator.chain)
        if not is_backward and (len(largest.sizes) < len(target.sizes) or largest.sizes[:1] <= (1,)):
            return None
    return largest.elements


def _sorting_passes(sort: Operator) -> int:
    """A radix sort makes a pass for each byte of its keys."""
    keys, dimension = sort.tensors[0], dimension_of(sort)
    return keys.element_bytes if dimension is not None and keys.sizes[dimension] > _LONGEST_LOCAL_SORT else 1
