"""Chooses the known fix for a stall. Stalls are found without these rules."""

import re
from typing import NamedTuple

from syncpoint.contract.diagnosis import Cause
from syncpoint.diagnose import frames
from syncpoint.diagnose.stalls.detect import Stall


class Fix(NamedTuple):
    cause: Cause
    # Searched for in the library's files and functions, and in the operators, outermost first.
    pattern: str
    # An entry without advice keeps later ones from giving any.
    advice: str = ""
    risk: str = ""


_PINNED_RISK = (
    "Pinned memory is scarce and slow to allocate, and the source must not change until the copy has run."
)
# Any frame but those that only pass on the user's own call.
_LIBRARY = r"^(?!torch/(functional|nn/functional|cuda/|accelerator/))[^ ]+\.py:"
_OWN_COPY = r"^aten::(to|copy_) "

# The first entry that matches is used.
_FIXES = (
    Fix(
        "read_back",
        r"torch/distributions/distribution\.py",
        "Pass validate_args=False, or call Distribution.set_default_validate_args(False) once.",
        "A bad parameter or sample then gives NaN instead of an error.",
    ),
    Fix(
        "upload",
        r"torch/distributions/utils\.py",
        "Give the distribution tensors that are on the GPU already, such as torch.ones_like(mu), not "
        "numbers.",
        "None: the values are the same.",
    ),
    Fix(
        "read_back",
        r"torch/_tensor_str\.py|__format__",
        "Keep the tensor, and print it outside the loop or only every so many steps.",
        "The output comes later.",
    ),
    Fix(
        "read_back",
        r"torch/amp/grad_scaler\.py",
        "Give the optimizer fused=True, so that it skips a bad step on the GPU. Or use bfloat16, with "
        "no scaler.",
        "A fused optimizer rounds differently, and not every optimizer has one.",
    ),
    Fix(
        "read_back",
        r"torch/distributions/normal\.py:Normal\.sample",
        "sample() checks that the scale is not negative. Use rsample(), under torch.no_grad() if need be.",
        "A negative scale passes unnoticed.",
    ),
    Fix(
        "read_back",
        r"transformer\.py:_detect_is_causal_mask",
        "Pass is_causal (tgt_is_causal for a decoder), so that torch need not read the mask back to "
        "find out.",
        "True with a mask that is not causal gives wrong results.",
    ),
    Fix(
        "read_back",
        r"torch_geometric/utils/(_scatter|_softmax|num_nodes|_to_dense_\w+|_degree)\.py",
        "Give PyG the size, so that it need not read the largest index back: size=batch.num_graphs for a "
        "global pool, dim_size= for scatter, and num_nodes= or batch_size= elsewhere.",
        "A size that is too small is an error on the GPU, which ends the process.",
    ),
    # generate() makes a mask of its own if it is given none.
    Fix("read_back", r"transformers/generation/"),
    Fix(
        "read_back",
        r"transformers/masking_utils\.py:_ignore_\w+_mask",
        "Pass no attention_mask when nothing is padded: the library reads the mask back to see whether "
        "it is all ones.",
        "With padding, the results would be wrong.",
    ),
    Fix(
        "upload",
        r"torchvision/transforms/.*normalize",
        "Keep mean and std as tensors on the GPU, and compute (images - mean) / std.",
        "You lose the check that no std is zero.",
    ),
    Fix(
        "read_back",
        r"ProdBackward",
        "prod's gradient checks for zeros. For positive values, use x.log().sum(dim).exp().",
        "It is wrong for zeros and negative values, and rounds differently.",
    ),
    Fix(
        "read_back",
        r"ToCopyBackward",
        "A tensor that requires grad was made on the CPU and then moved, so its gradient goes back there. "
        "Make it on the GPU: torch.randn(n, device=device, requires_grad=True).",
        "An optimizer must be given the new tensor.",
    ),
    # The user cannot rewrite a line that is in a library.
    Fix("read_back", rf"{_LIBRARY}|Backward\d"),
    Fix("upload", _LIBRARY),
    Fix("pageable_copy", _LIBRARY),
    Fix("synchronize", rf"{_LIBRARY}|aten::"),
    Fix(
        "read_back",
        r"^aten::normal\b",
        "torch.normal checks that std is not negative. Use mean + std * torch.randn_like(mean).",
        "A negative std passes unnoticed, and gradients flow through the sample.",
    ),
    Fix(
        "read_back",
        r"^aten::repeat_interleave",
        "Pass output_size, the sum of the repeats, if you know it on the host.",
        "A wrong size is an error on the GPU, which ends the process.",
    ),
    Fix(
        "read_back",
        r"^aten::linalg_(inv|cholesky|solve|lu_factor) .*check_errors",
        "Use the function's _ex variant (inv_ex, cholesky_ex, solve_ex), which returns its error code "
        "as a tensor.",
        "A matrix that it fails on raises no error unless you check that code.",
    ),
    Fix(
        "read_back",
        r"^aten::bincount",
        "If you know the number of bins, use zeros(bins).index_add_(0, ids, ones_like(ids)).",
        "An id beyond the last bin is an error on the GPU, which ends the process.",
    ),
    Fix(
        "read_back",
        r"^aten::(index|index_put_?|masked_select) .*aten::nonzero",
        "A boolean mask gives a result whose size the host must learn. Keep the shape, with "
        "torch.where or masked_fill.",
        "The masked elements are still computed, and a mean must be divided by the mask's sum.",
    ),
    Fix(
        "read_back",
        r"^aten::(nonzero|where|argwhere)",
        "The host must learn the result's size. Use torch.nonzero_static(x, size=n), or keep the index "
        "on the host.",
        "The result is padded with -1, or cut off, to that size.",
    ),
    Fix(
        "read_back",
        r"^aten::is_nonzero",
        "A tensor in an if or an assert is read back. Compute both sides and choose with torch.where, "
        "or check with torch._assert_async.",
        "Both sides then run, and a failed check ends the process.",
    ),
    Fix(
        "read_back",
        r"^aten::item",
        "Keep the value as a tensor (loss.detach()), and read it once after the loop or every so many steps.",
        "Python sees the value later, so it cannot steer this step.",
    ),
    Fix(
        "read_back",
        _OWN_COPY,
        'If the host made the values, keep its own copy. Or copy with .to("cpu", non_blocking=True), '
        "and synchronize just before use.",
        "Read before that synchronize, the copy holds garbage.",
    ),
    Fix(
        "upload",
        r"^aten::(index|index_put_?) ",
        "The index is a list or a CPU tensor, and is uploaded in each call. Make it a tensor on the "
        "GPU, once.",
        "It must be made again if the index changes.",
    ),
    Fix(
        "upload",
        _OWN_COPY,
        "For a constant or a list of indices, make the tensor on the GPU once, or use torch.full. For data, "
        "upload from pinned memory with non_blocking=True: pinning alone does not help.",
        _PINNED_RISK,
    ),
    Fix(
        "pageable_copy",
        rf"{_OWN_COPY}.*DtoH",
        "Copy into a tensor that was pinned once, with pin_memory(), and synchronize just before it is read.",
        "Read before that synchronize, it holds garbage. Pinned memory is scarce.",
    ),
    Fix(
        "pageable_copy",
        _OWN_COPY,
        "Pin the host's tensor once, with pin_memory() or DataLoader(pin_memory=True), and keep "
        "non_blocking=True.",
        _PINNED_RISK,
    ),
    Fix(
        "synchronize",
        "",
        "Remove it: work on one stream runs in order anyway. To time, record CUDA events and read them "
        "later. Between streams, use wait_stream.",
        "A host timer, or the host's use of a non_blocking copy, does need it.",
    ),
    Fix(
        "polling",
        "",
        "Ask once and go on with other work. To order work between streams, use wait_event, which the "
        "GPU does by itself.",
        "The host must not read the result until the query has said that it is there.",
    ),
    Fix(
        "allocator",
        "empty_cache",
        "Remove empty_cache(). torch reuses its cached memory, and frees it by itself before running out.",
        "Other processes cannot use the memory that torch keeps.",
    ),
    Fix(
        "queue_full",
        "",
        "Launch fewer operations: batch the loop's steps into one, or use a torch._foreach_ function.",
        "A batch needs more memory, and steps that depend on each other cannot be batched.",
    ),
    Fix(
        "launch_blocking",
        "",
        "Remove CUDA_LAUNCH_BLOCKING from the environment.",
        "An error on the GPU is then reported at a later line.",
    ),
)


def fix_for(stall: Stall) -> Fix | None:
    library = [f"{one.file}:{one.function}" for one in frames.library_frames(stall.full_frame or stall.frame)]
    called = [name for name in stall.operators if "::" in name]
    others = [name for name in stall.operators if "::" not in name]
    text = "\n".join([*library, *others, f"{' > '.join(called)} {stall.copy.name if stall.copy else ''}"])
    for fix in _FIXES:
        if fix.cause == stall.cause and re.search(fix.pattern, text, re.MULTILINE):
            return fix if fix.advice else None
    return None
