"""Compiling a kernel's helpers once, as part of the kernel.

numba optimises each function together with all that it calls, and makes machine code of it. That repeats the
work at every level of calls, although only a kernel is ever run. tests/sampling/test_linking.py guards the
use of numba's internals here.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unbuilt(JITCodeLibrary):
    """LLVM code that is only there to be linked into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to tell about it


class HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unbuilt(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
