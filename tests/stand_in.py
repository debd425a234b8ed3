"""A stand-in for a GPU, on torch's `privateuse1` back end. It computes on the CPU, and refuses what CUDA refuses.

`install` changes torch for good, so call it in a process of its own.
"""

import contextlib
import types
from functools import cache, partial

import torch
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

aten = torch.ops.aten
NAME = "standin"
_AUTOCAST = torch.library.Library("_", "IMPL")
_TRANSFERS = (aten.copy_.default, aten._to_copy.default, aten.to.dtype_layout, aten.to.device, aten.to.other)
# A device's tensor may be indexed by the CPU's, but not the other way round.
_INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)
_FACTORIES = ("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "eye", "eye.m")


def leaves(values):
    """An operator's arguments, with any lists unpacked. This runs for every operator, and torch's pytree is slow."""
    flat = []
    for value in values:
        flat += value if type(value) in (list, tuple) else (value,)
    return flat


def map_tensors(function, value):
    """An operator's arguments or result, with `function` applied to each tensor."""
    if type(value) in (list, tuple):
        return type(value)([map_tensors(function, item) for item in value])
    return function(value) if isinstance(value, torch.Tensor) else value


@cache
def is_mutable(operator):
    return operator._schema.is_mutable


def compute(operator, arguments, options, *, stays):
    """On plain tensors. The result `stays` on the device, or goes to the CPU. A simulation may replace this."""
    return operator(*arguments, **options)


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=f"{NAME}:0", **layout)
        tensor.values_on_cpu = values
        return tensor

    def __repr__(self):
        return f"DeviceTensor({self.values_on_cpu})"

    def __deepcopy__(self, memo):
        copied = self.detach().clone()
        return torch.nn.Parameter(copied, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copied

    def __reduce_ex__(self, protocol):
        """A checkpoint holds plain tensors, as one from a GPU does."""
        return self.values_on_cpu.detach().__reduce_ex__(protocol)

    def tolist(self):
        return self.values_on_cpu.tolist()

    def data_ptr(self):
        return self.values_on_cpu.data_ptr()

    def untyped_storage(self):
        return self.values_on_cpu.untyped_storage()

    @classmethod
    def __torch_dispatch__(cls, operator, _, arguments=(), options=None):
        options = options or {}
        if operator is aten.copy_.default:
            return _copied(arguments[1], arguments[0])
        checked = [arguments[0], *arguments[2:]] if operator in _INDEXING else [*arguments, *options.values()]
        if operator not in _TRANSFERS and any(map(_is_stray, leaves(checked))):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
        stays = options.get("device") != torch.device("cpu")
        plain_options = {key: _on_cpu(value) for key, value in options.items()}
        result = compute(operator, list(map(_on_cpu, arguments)), plain_options, stays=stays)
        if not stays:
            return result
        operands = leaves([*arguments, *options.values()]) if is_mutable(operator) else []
        given = {id(operand.values_on_cpu): operand for operand in operands if isinstance(operand, cls)}
        return map_tensors(lambda tensor: _written(given[id(tensor)]) if id(tensor) in given else cls(tensor), result)


def _written(tensor):
    assert tensor.shape == tensor.values_on_cpu.shape, "the stand-in cannot resize a tensor in place"
    return tensor


def _is_stray(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, DeviceTensor) and value.ndim > 0


def _on_cpu(value):
    kind = type(value)
    if kind in (list, tuple):
        return kind(map(_on_cpu, value))
    if kind is torch.device:
        return torch.device("cpu")
    return value.values_on_cpu if kind is DeviceTensor else value


def _copied(source, destination, non_blocking=False):
    if not _on_cpu(source).is_meta:
        _on_cpu(destination).copy_(_on_cpu(source))
    return destination


def _autocast(operator, *arguments, **options):
    with torch.autocast(NAME, enabled=False):
        return operator(*map_tensors(torch.Tensor.bfloat16, arguments), **options)


class _Backend(_DummyBackendModule):
    """Its random numbers are the CPU's."""

    def manual_seed(self, seed):
        torch.default_generator.manual_seed(seed)

    def get_rng_state(self, *_):
        return torch.get_rng_state()

    def set_rng_state(self, state, *_):
        torch.set_rng_state(state)

    def device(self, _):
        return contextlib.nullcontext()

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def install():
    """Make the stand-in sagkit's best device, and return it."""
    import sagkit.models.device

    _setup_privateuseone_for_python_backend(NAME, backend_module=_Backend())
    for name in _FACTORIES:
        packet, _, overload = name.partition(".")
        operator = getattr(getattr(aten, packet), overload or "default")

        def made(*arguments, operator=operator, **options):
            return DeviceTensor(compute(operator, arguments, {**options, "device": "cpu"}, stays=True))

        torch.library.impl(f"aten::{name}", "PrivateUse1", made)
    # `torch.tensor(..., device=...)` copies without asking the subclass.
    torch.library.impl("aten::_copy_from", "PrivateUse1", _copied)
    # Autocast casts nothing here but the arguments of these.
    for operator in (aten.linear.default, aten.scaled_dot_product_attention.default):
        torch.library.impl(operator.name(), "AutocastPrivateUse1", partial(_autocast, operator))
    _AUTOCAST.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    # As on a GPU, a module's parameters stay the same objects when they move, so that tied ones stay tied.
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.accelerator.empty_cache = lambda: None
    device = torch.device(f"{NAME}:0")
    sagkit.models.device.PartialState = lambda cpu: types.SimpleNamespace(device=device)
    return device
