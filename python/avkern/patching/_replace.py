"""Replacing a module's `forward` by a fast path, with the original behind it for all other calls.

A family gives a `Plan`, having put it to the trial. Everything else is here: the checks at each
call, falling back, copies, pickles and undoing.

A patched module becomes an instance of a subclass with another `forward`. A `forward` stored on the
instance would be bound to that instance, and shallow copies, such as the replicas of DataParallel,
would compute with its parameters.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
import operator
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from torch._C import _is_any_autocast_enabled
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.nn.utils.parametrize import is_parametrized

from avkern._devices import why_unserved
from avkern._native import call_directly
from avkern._table import Op, Scalars

from ._family import Skip
from ._higher_order import with_higher_orders
from ._serving import is_ordinary, is_transformed, serves
from ._snapshot import Snapshot, Weights, has_global_hooks, interference, overrides, tensors
from ._trial import stand_in, trial

PROOF, PLAN = "_avkern_proof", "_avkern_plan"


class Direct(NamedTuple):
    """One call that does what a plan's `run` does, for a single argument of the weights' type.

    It spares a GPU's host most of the Python, outside training and autocast.
    """

    op: Op
    weights: tuple[str | None, ...]  # the op's other inputs, which are all vectors
    scalars: Scalars


class Plan(NamedTuple):
    """How to compute what a module does. Its copies share it, so it holds none of their tensors."""

    run: Callable[..., Any]
    """`run(weights, *arguments)`; or NotImplemented, for the module's own `forward` to run.

    The weights have the shapes that the trial saw. They and the arguments that are tensors are on
    one device that avkern serves. Their types are for `run` to look at, and so is autocast.
    """
    takes: tuple[str, ...]
    """The parameters of `forward` that `run` gets, defaults filled in. The first is a tensor.

    A call that gives any other parameter a value of its own runs the module's `forward`.
    """
    has_gradients: bool
    """Whether `run` returns one tensor that autograd follows. If not, training runs `forward`."""
    direct: Direct | None = None
    compiles: bool = False
    """Whether torch.compile and torch.export trace `run`. If not, they get `forward`."""


_REPLACEMENTS: dict[str, Replacement] = {}
_SHARED: collections.deque[Proof] = collections.deque(maxlen=512)


@dataclasses.dataclass(frozen=True)
class Replacement:
    """A family whose modules get another `forward`."""

    name: str
    """Pickled models hold it, and are put to the trial again as they load."""
    resembles: Callable[[nn.Module], bool]
    recognise: Callable[[nn.Module, Weights, torch.Generator], Plan]
    """Returns a plan that has passed `_trial.compare`, or raises Skip.

    It runs inside `_trial.trial`, on a stand-in with `meta` tensors, and gets the module's own.
    """
    unwatched: frozenset[str] = frozenset()
    """Attributes, of any part, that do not change the result: caches, and switches of kernel."""
    takes_parts: bool = True
    """If not, the parts are patched first, and their stand-ins have their plans under `PLAN`."""
    shares_proofs: bool = False
    """Whether a module is spared the trial if one with the same classes and settings has passed.

    That is for layers whose weights cannot change the verdict, in models that are built anew for
    each use: the trials would cost more than the kernels save.
    """

    def __post_init__(self) -> None:
        _REPLACEMENTS[self.name] = self

    def describe(self, module: nn.Module) -> str:
        return self.name

    def prove(self, module: nn.Module) -> Proof:
        """Raises Skip unless the module passes the trial. Hooks are for each call to mind."""
        for path, part in module.named_modules():
            subject = f"its part {path}" if path else "it"
            if isinstance(part, torch.jit.ScriptModule):
                raise Skip(f"{subject} is compiled with TorchScript")
            if is_parametrized(part):
                raise Skip(f"{subject} is parametrized; remove that and patch again")
            if path and any(child is module for child in part.children()):
                raise Skip(f"{subject} holds the module itself")
        weights = dict(tensors(module, self.unwatched))
        for name, tensor in weights.items():
            if not is_ordinary(tensor):
                raise Skip(f"its tensor {name} is a {type(tensor).__name__}")
        if not self.shares_proofs:
            return self._try(module, weights)
        with trial():
            snapshot = Snapshot(module, _base(module), self.unwatched)
            for known in tuple(_SHARED):
                if known.family is self and known.snapshot.stands_for(snapshot):
                    return known
        proof = self._try(module, weights)
        _SHARED.append(proof)
        return proof

    def _try(self, module: nn.Module, weights: Weights) -> Proof:
        with trial() as generator:
            blank = stand_in(module, {})
            for path, part in module.named_modules():
                if path and isinstance(vars(part).get(PROOF), Proof) and not self.takes_parts:
                    if isinstance(reason := vars(part)[PROOF].snapshot.inspect(part), str):
                        raise Skip(f"its part {path} runs in plain PyTorch: {reason}")
                    vars(blank.get_submodule(path))[PLAN] = vars(part)[PROOF].plan
            return Proof(self, module, blank, self.recognise(blank, weights, generator))

    def apply(self, module: nn.Module) -> None:
        if self.is_patched(module) or isinstance(module, BuiltIn):
            self._renew(module)
            return
        if overrides(module, "forward") and not isinstance(module, torch.jit.ScriptModule):
            raise Skip(
                "another library has replaced its forward, as offloading does; patch it before that"
            )
        try:
            self._require_free_parts(module)
        except Skip as reason:
            raise Skip(f"{reason}; patch it before that") from None
        vars(module)[PROOF] = self.prove(module)
        if not hasattr(type(module), "_avkern_base"):
            vars(module).pop("forward", None)  # the class's own, left by a hook that is gone
            module.__class__ = _subclass(_base(module))

    def _renew(self, module: nn.Module) -> None:
        """Puts a module to the trial again if it has changed since the last."""
        is_own = isinstance(module, BuiltIn)
        what = f"it is avkern's own {type(module).__name__}" if is_own else "it is already patched"
        proof = vars(module).get(PROOF)
        try:
            self._require_free_parts(module)
            is_current = proof is not None and not isinstance(proof.snapshot.inspect(module), str)
            if not is_current:
                vars(module)[PROOF] = self.prove(module)
        except Skip as reason:
            raise Skip(f"{what}, but runs in plain PyTorch: {reason}") from None
        if is_current or is_own:
            raise Skip(what)

    @staticmethod
    def _require_free_parts(module: nn.Module) -> None:
        if has_global_hooks():
            raise Skip("there are global module hooks, which a fused kernel would not call")
        for path, part in module.named_modules():
            if path and not isinstance(part, torch.jit.ScriptModule):
                reason = interference(path, part)
                if reason:
                    raise Skip(reason)

    def is_patched(self, module: nn.Module) -> bool:
        family = getattr(vars(module).get(PROOF), "family", None)
        return family is self and not isinstance(module, BuiltIn)

    def restore(self, module: nn.Module) -> None:
        # Without its proof, the subclass only passes calls on. So this is enough where another
        # library has kept its `forward`, or has derived a class of its own from it.
        vars(module).pop(PROOF, None)
        if "_avkern_base" in vars(type(module)):
            if not overrides(module, "forward"):
                vars(module).pop("forward", None)
            module.__class__ = _base(module)


def _base(module: nn.Module) -> Any:
    return getattr(type(module), "_avkern_base", type(module))


def parameters(module: nn.Module) -> dict[str, inspect.Parameter]:
    """The named parameters of the module's `forward`, in order."""
    _, *rest = inspect.signature(_base(module).forward).parameters.values()
    return {p.name: p for p in rest if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def sole_argument(module: nn.Module) -> tuple[str]:
    """`Plan.takes`, for a module that is called with one tensor."""
    named = list(parameters(module).values())
    if not named or any(p.default is p.empty for p in named[1:]):
        raise Skip("its forward does not take just one tensor")
    return (named[0].name,)


class Proof:
    """A plan, with the state of the module in which it passed the trial."""

    def __init__(
        self, family: Replacement, module: nn.Module, blank: nn.Module, plan: Plan
    ) -> None:
        self.family, self.plan, self._blank = family, plan, blank
        self.snapshot = Snapshot(module, _base(module), family.unwatched)
        named = parameters(module).values()
        self._positional = tuple(p.name for p in named if p.kind != p.KEYWORD_ONLY)
        self._defaults = {p.name: p.default for p in named if p.default is not p.empty}
        if plan.direct:
            places = [*self.snapshot.names, None].index
            self._operands = operator.itemgetter(-1, *map(places, plan.direct.weights))

    def __deepcopy__(self, memo: object) -> Proof:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the family's name: the code that loads a pickle may not be the code on trial."""
        return str, (self.family.name,)

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any] | None:
        """The values that the plan takes, or None if the call has others or lacks one."""
        takes = self.plan.takes
        if len(args) > len(self._positional):
            return None
        given = {self._positional[place]: value for place, value in enumerate(args)}
        for name, value in kwargs.items():
            if name in given:
                return None
            given[name] = value
        for name, value in given.items():
            if name not in takes and not (name in self._defaults and value is self._defaults[name]):
                return None
        for name in takes:
            if name not in given and name not in self._defaults:
                return None
        return [given[name] if name in given else self._defaults[name] for name in takes]

    def attempt(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of the call by the fast path, or NotImplemented."""
        direct = self.plan.direct
        if (
            direct
            and not is_dynamo_compiling()
            and len(args) == 1
            and type(args[0]) is torch.Tensor
            and args[0].is_cuda
            and not why_unserved(args[0].get_device())
            and not (kwargs or forward_ad._current_level >= 0 or _is_any_autocast_enabled())
            and (held := self.snapshot.held(module))
        ):
            op, _, scalars = direct
            operands = self._operands((*held, None, args[0]))
            result = call_directly(op.index, scalars[-1] == 1, operands, scalars, True)
            if result is not None:
                return result
        if not self.plan.compiles and is_compiling():
            return NotImplemented
        arguments = self._arguments(args, kwargs)
        if arguments is None or not isinstance(arguments[0], torch.Tensor):
            return NotImplemented
        if is_transformed() or not serves(arguments[0]):
            return NotImplemented
        device = arguments[0].device
        inputs = [x for x in arguments if isinstance(x, torch.Tensor)]
        for x in inputs[1:]:
            if not is_ordinary(x) or x.device != device:
                return NotImplemented
        weights = self.snapshot.weights(module, device)
        if weights is None:
            return NotImplemented
        inputs += weights.values()
        is_trained = torch.is_grad_enabled() and any([x.requires_grad for x in inputs])  # noqa: C419
        if is_trained and not self.plan.has_gradients:
            return NotImplemented
        result = self.plan.run(weights, *arguments)
        if not is_trained or result is NotImplemented or is_compiling():
            return result
        constants = {
            name: x
            for name, x in zip(self.plan.takes, arguments, strict=True)
            if not isinstance(x, torch.Tensor)
        }
        original = functools.partial(self._original, constants, tuple(weights))
        return with_higher_orders(result, original, inputs)

    def _original(self, constants: dict[str, Any], names: tuple[str, ...], *inputs: Any) -> Any:
        """The module's own code, as it was on trial, on a call's tensors and then its weights."""
        given = iter(inputs)
        arguments = [
            constants[name] if name in constants else next(given) for name in self.plan.takes
        ]
        twin = stand_in(self._blank, dict(zip(names, given, strict=True)))
        return twin.forward(**dict(zip(self.plan.takes, arguments, strict=True)))


class BuiltIn(nn.Module):
    """A module of avkern's own, whose `forward` begins with its proof's `attempt`."""


def revive(module: nn.Module) -> None:
    """Puts a module to the trial that a pickle has left with only its family's name."""
    name = vars(module).get(PROOF)
    if isinstance(name, str):
        family = _REPLACEMENTS[name]
        try:
            vars(module)[PROOF] = family.prove(module)
        except Skip as reason:
            family.restore(module)
            kind = type(module).__name__
            warnings.warn(f"a saved {kind} is no longer patched, as {reason}", stacklevel=1)


@functools.cache
def _subclass(base: Any) -> type[nn.Module]:
    @functools.wraps(base.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        proof = getattr(self, PROOF, None)
        result = NotImplemented if proof is None else proof.attempt(self, args, kwargs)
        return base.forward(self, *args, **kwargs) if result is NotImplemented else result

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        """Pickle cannot import the subclass by name, so it stores the base."""
        state = self.__getstate__()
        if PROOF in vars(self):
            return _new, (base,), state
        return object.__new__, (base,), state

    def setstate(self: Any, state: dict[str, Any]) -> None:
        base.__setstate__(self, state)
        if vars(self).pop("_avkern_layout", None):  # release 1.0.0 patched only this family so
            vars(self)[PROOF] = "alias_free_snake"
        revive(self)

    def prepare_scriptable(self: Any) -> Any:
        """TorchScript compiles the class's source, so it gets the original class back."""
        if PROOF in vars(self):
            vars(self)[PROOF].family.restore(self)
        return getattr(base, "__prepare_scriptable__", lambda module: module)(self)

    members = {
        "forward": forward,
        "__reduce_ex__": reduce,
        "__setstate__": setstate,
        "__prepare_scriptable__": prepare_scriptable,
        "__module__": base.__module__,
        "_avkern_base": base,
    }
    # The name is kept for the libraries that pick modules by it.
    return type(base.__name__, (base,), members)


def _new(base: type) -> nn.Module:
    """Pickled models name this function."""
    return object.__new__(_subclass(base))
