"""Machine code from plain Python: operators on a `Value` emit LLVM instructions as a function is traced.

Python's own loops and conditions run once, while tracing, so they unroll and specialise the code.
`loop` and `when` are the ones that remain in it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils

binding.initialize_native_target()
binding.initialize_native_asmprinter()
_CPU = config.CPU_NAME or binding.get_host_cpu_name()
_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
IS_X86 = binding.get_process_triple().startswith("x86_64")

I1, I8, I16, I32, I64 = map(ir.IntType, (1, 8, 16, 32, 64))
F16, F32, VOID = ir.HalfType(), ir.FloatType(), ir.VoidType()


class _BrainFloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


BF16 = _BrainFloat()
_BITS = {"half": 16, "bfloat": 16, "float": 32, "i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}
_tracing = Lock()
_builder: Any = None  # of the function that is being traced


def has(*features: str) -> bool:
    """Whether the processor has all of these, by LLVM's names."""
    return all(f"+{feature}" in _FEATURES.split(",") for feature in features)


def _operator(on_integers: str, on_floats: str = "", *, reflected: bool = False) -> Callable[..., "Value"]:
    def apply(self: "Value", other: "Value | float") -> "Value":
        operands = self.llvm, self.like(other).llvm
        emit = getattr(_builder, on_floats if self.element == F32 else on_integers)
        return Value(emit(*(operands[::-1] if reflected else operands)))

    return apply


def _comparison(sign: str) -> Callable[..., "Value"]:
    def apply(self: "Value", other: "Value | float") -> "Value":
        emit = _builder.fcmp_ordered if self.element == F32 else _builder.icmp_signed
        return Value(emit(sign, self.llvm, self.like(other).llvm))

    return apply


class Value:
    """A number or a vector in a register. Division of integers is for those that are not negative."""

    def __init__(self, llvm: Any) -> None:
        self.llvm = llvm
        self.element = getattr(llvm.type, "element", llvm.type)
        self.count: int = getattr(llvm.type, "count", 0)

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __truediv__ = _operator("sub", "fsub"), _operator("", "fdiv")
    __rtruediv__ = _operator("", "fdiv", reflected=True)
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")
    __lt__, __gt__ = _comparison("<"), _comparison(">")

    def like(self, other: "Value | float") -> "Value":
        return other if isinstance(other, Value) else Value(self.llvm.type(other))

    def view(self, element: Any) -> "Value":
        """The same bits, as a vector of another type."""
        count = self.count * _BITS[str(self.element)] // _BITS[str(element)]
        return Value(_builder.bitcast(self.llvm, ir.VectorType(element, count)))

    def convert(self, instruction: str, element: Any) -> "Value":
        kind = ir.VectorType(element, self.count) if self.count else element
        return Value(getattr(_builder, instruction)(self.llvm, kind))

    def splat(self, count: int) -> "Value":
        single = _builder.insert_element(ir.VectorType(self.element, 1)(None), self.llvm, I32(0))
        return shuffle([Value(single)], [0] * count)

    def any(self) -> "Value":
        """Whether a comparison holds in some lane."""
        mask = _builder.bitcast(self.llvm, ir.IntType(self.count))
        return Value(_builder.icmp_unsigned("!=", mask, mask.type(0)))


Index = Value | int


def constant(element: Any, values: Sequence[float]) -> Value:
    return Value(ir.VectorType(element, len(values))(list(values)))


def integer(value: Index) -> Value:
    return value if isinstance(value, Value) else Value(I64(value))


def vector(scalars: Sequence[Value]) -> Value:
    built = ir.VectorType(scalars[0].element, len(scalars))(None)
    for lane, scalar in enumerate(scalars):
        built = _builder.insert_element(built, scalar.llvm, I32(lane))
    return Value(built)


def where(condition: Value, yes: Value, no: Value | float) -> Value:
    return Value(_builder.select(condition.llvm, yes.llvm, yes.like(no).llvm))


def shuffle(vectors: Sequence[Value], lanes: Sequence[int]) -> Value:
    """These lanes of one or two vectors laid end to end."""
    mask = constant(I32, lanes).llvm
    return Value(_builder.shuffle_vector(vectors[0].llvm, vectors[-1].llvm, mask))


def call(name: str, result: Any, *arguments: "Value | Memory") -> Value:
    """One of LLVM's intrinsics."""
    values = [argument.llvm for argument in arguments]
    kind = ir.FunctionType(result, [value.type for value in values])
    return Value(_builder.call(cgutils.get_or_insert_function(_builder.module, kind, name), values))


class Memory:
    """A pointer. Adding to it counts in its elements."""

    def __init__(self, llvm: Any, element: Any = I8) -> None:
        self.llvm, self.element = llvm, element

    @classmethod
    def at(cls, address: Value, element: Any = I8) -> "Memory":
        return cls(_builder.inttoptr(address.llvm, ir.PointerType()), element)

    def __add__(self, offset: Index) -> "Memory":
        moved = _builder.gep(self.llvm, [integer(offset).llvm], source_etype=self.element)
        return Memory(moved, self.element)

    def view(self, element: Any) -> "Memory":
        return Memory(self.llvm, element)

    def load(self, count: int = 0) -> Value:
        """A vector, or without a count one element."""
        kind = ir.VectorType(self.element, count) if count else self.element
        return Value(_builder.load(self.llvm, typ=kind, align=1))

    def store(self, value: Value) -> None:
        _builder.store(value.llvm, self.llvm, align=1)

    def clear(self, size_bytes: Index) -> None:
        call("llvm.memset.p0.i64", VOID, self, Value(I8(0)), integer(size_bytes), Value(I1(0)))

    def copy(self, source: "Memory", size_bytes: Index) -> None:
        call("llvm.memcpy.p0.p0.i64", VOID, self, source, integer(size_bytes), Value(I1(0)))

    def prefetch(self, level: int) -> None:
        """Ask for its line, into the cache of this level."""
        call("llvm.prefetch.p0", VOID, self, *(Value(I32(flag)) for flag in (0, 4 - level, 1)))


class Variable:
    """A register whose value outlives a pass of a `loop`, or a `when`."""

    def __init__(self, first: Value) -> None:
        self._slot = cgutils.alloca_once(_builder, first.llvm.type)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(_builder.load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        _builder.store(new.llvm, self._slot)


def loop(start: Index, stop: Index, step: int = 1) -> Iterator[Value]:
    """`for index in loop(...)` traces its body once. The loop runs at least once."""
    index, body = Variable(integer(start)), _builder.append_basic_block()
    _builder.branch(body)
    _builder.position_at_end(body)
    yield index.value
    index.value += step
    after = _builder.append_basic_block()
    _builder.cbranch((index.value < stop).llvm, body, after)
    _builder.position_at_end(after)


@contextmanager
def when(condition: Value, *, seldom: bool = True) -> Iterator[None]:
    with _builder.if_then(condition.llvm, likely=not seldom):
        yield


class Program(NamedTuple):
    """Compiled functions, each `void(int64 *arguments, int64 thread)`."""

    addresses: tuple[int, ...]
    engine: Any  # owns the code


def _trace(bodies: Sequence[Callable[[Memory, Value], None]]) -> Any:
    global _builder
    module = ir.Module()
    module.triple = binding.get_process_triple()
    for index, body in enumerate(bodies):
        function = ir.Function(module, ir.FunctionType(VOID, [ir.PointerType(), I64]), f"phase{index}")
        _builder = ir.IRBuilder(function.append_basic_block())
        body(Memory(function.args[0], I64), Value(function.args[1]))
        _builder.ret_void()
    return binding.parse_assembly(str(module))


def build(*bodies: Callable[[Memory, Value], None]) -> Program:
    """Trace and compile. The code is already as it should be, so LLVM's optimiser barely touches it."""
    with _tracing:
        module = _trace(bodies)
        module.verify()
        target = binding.Target.from_triple(binding.get_process_triple())
        machine = target.create_target_machine(_CPU, _FEATURES, opt=2, jit=True)
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, builder)
        engine = binding.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return Program(tuple(engine.get_function_address(f"phase{i}") for i in range(len(bodies))), engine)
