"""Validates the name and the parameters of a benchmark that measures a model by name."""

from typing import Any, Literal

Mode = Literal["inference", "train", "generate"]

LIBRARIES = ("torchvision", "timm", "transformers")
DTYPES = ("float32", "bfloat16", "float16")
COMPILE_MODES = ("reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
MODEL_PARAMS = ("batch", "size", "dtype", "compile", "channels_last", "tokens")


def check_model_name(model: str) -> str:
    library, _, name = model.partition(":")
    if library not in LIBRARIES or not name:
        raise ValueError(f"must be library:name, such as torchvision:resnet50, from {', '.join(LIBRARIES)}")
    return model


def check_model_params(params: dict[str, list[Any]], mode: Mode | None) -> None:
    for name, values in params.items():
        if name not in MODEL_PARAMS:
            raise ValueError(f"{name!r} is not one of a model's parameters: {', '.join(MODEL_PARAMS)}")
        if name == "tokens" and mode not in ("generate", None):
            raise ValueError("tokens applies only to the generate mode; the input's length is size")
        for value in values:
            if expected := _expected(name, value):
                raise ValueError(f"{name} must be {expected}, not {value!r}")


def _expected(name: str, value: Any) -> str | None:
    if name == "dtype":
        return None if value in DTYPES else f"one of {', '.join(DTYPES)}"
    if name == "compile":
        valid = isinstance(value, bool) or value in COMPILE_MODES
        return None if valid else f"true, false or one of {', '.join(COMPILE_MODES)}"
    if name == "channels_last":
        return None if isinstance(value, bool) else "true or false"
    return None if type(value) is int and value > 0 else "a whole number above 0"
