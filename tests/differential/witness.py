"""What the plain function computes on the way, seen without any help from graphkit."""

import ast
import math
import operator

import numpy as np

from graphkit.passes.check.compare import observe


class Witness:
    """One run of the source, which notes the values that the manual makes exceptions for."""

    def __init__(self, source, args):
        self.long_integers = self.type_depends_on_value = self.scatters_to_read_only = False
        tree = ast.fix_missing_locations(_Watch().visit(ast.parse(source)))
        namespace = {"np": np, "math": math, "seen": self._seen, "pow": self._power}
        namespace["scattered"] = self._scattered
        exec(compile(tree, "<witness>", "exec"), namespace)
        self.error = observe(namespace["f"], args).error

    def _seen(self, value):
        self.long_integers |= is_long(value)
        return value

    def _scattered(self, array):
        self.scatters_to_read_only |= not array.flags.writeable
        return array

    def _power(self, base, exponent, modulus=None):
        if modulus is not None:
            return pow(base, exponent, modulus)
        if type(base) is float and type(exponent) is float:
            # The result is complex, or Python fails on its way to one.
            self.type_depends_on_value |= base < 0 and exponent % 1 > 0
        elif type(base) is int and type(exponent) is int:
            self.type_depends_on_value |= exponent < 0
        return operator.pow(base, exponent)


def is_long(value):
    return type(value) is int and not -(2**63) <= value < 2**63


def _call(name, *args):
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


class _Watch(ast.NodeTransformer):
    def visit_BinOp(self, node):
        if not any(isinstance(x, ast.Name) for x in ast.walk(node)):
            return _call("seen", node)  # As in `2**63 - 1`, whose parts no kernel computes.
        self.generic_visit(node)
        is_power = isinstance(node.op, ast.Pow)
        return _call("seen", _call("pow", node.left, node.right) if is_power else node)

    def visit_Call(self, node):
        if isinstance(node.func, ast.Attribute) and node.func.attr == "at":
            node.args[0] = _call("scattered", node.args[0])
        return _call("seen", self.generic_visit(node))

    def visit_UnaryOp(self, node):
        return _call("seen", self.generic_visit(node))

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        return [node, ast.Expr(_call("seen", ast.Name(node.target.id, ast.Load())))]

    def visit_For(self, node):
        self.generic_visit(node)
        if isinstance(node.target, ast.Name):
            node.body.insert(0, ast.Expr(_call("seen", ast.Name(node.target.id, ast.Load()))))
        return node
