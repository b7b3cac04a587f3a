"""How fast text is parsed and verified, beside xDSL on the same program in MLIR's syntax.

Run it as `python tests/benchmarks/parsing.py [statements]`. The target is five times xDSL's speed.
"""

import sys
import time

import graphkit as gk

OPS = [("Add", "arith.addf"), ("Mul", "arith.mulf"), ("Sub", "arith.subf")]
ROUNDS = 5


def texts(count, own_type, mlir_type):
    """A chain in which each statement uses the two values before it."""
    own, mlir = [], []
    for k in range(2, count + 2):
        op, mlir_op = OPS[k % len(OPS)]
        own.append(f"  %v{k} = {op}(%v{k - 1}, %v{k - 2}) : {own_type}\n")
        mlir.append(f"  %v{k} = {mlir_op} %v{k - 1}, %v{k - 2} : {mlir_type}\n")
    return (
        f"program chain(%v0: {own_type}, %v1: {own_type}) {{\n"
        f"{''.join(own)}  return %v{count + 1}\n}}",
        f"func.func @chain(%v0: {mlir_type}, %v1: {mlir_type}) -> {mlir_type} {{\n"
        f"{''.join(mlir)}  func.return %v{count + 1} : {mlir_type}\n}}",
    )


def xdsl_parser():
    """xDSL's parser alone, without the verifier that graphkit's time includes."""
    try:
        from xdsl.context import Context
        from xdsl.dialects import arith, builtin, func
        from xdsl.parser import Parser
    except ImportError:
        return None
    context = Context()
    for dialect in builtin.Builtin, arith.Arith, func.Func:
        context.load_dialect(dialect)
    return lambda text: Parser(context, text).parse_module()


def seconds(function, text):
    start = time.perf_counter()
    function(text)
    return time.perf_counter() - start


def main(count=2000):
    peer = xdsl_parser()
    print(f"{'µs a statement':16}{'graphkit':>10}{'xDSL':>10}{'ratio':>8}")
    for name, *types in ("scalars", "f32", "f32"), ("arrays", "f32[?, 8]", "tensor<?x8xf32>"):
        own, mlir = texts(count, *types)
        rounds = [(seconds(gk.parse, own), peer and seconds(peer, mlir)) for _ in range(ROUNDS)]
        ours, theirs = (min(x or 0 for x in times) / count * 1e6 for times in zip(*rounds))
        versus = f"{theirs:10.1f}{theirs / ours:7.1f}×" if peer else "  (xdsl is not installed)"
        print(f"{name:16}{ours:10.1f}{versus}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
