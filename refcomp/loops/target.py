"""All that a default schedule knows about the machine. It is plain data, so it can be made up."""

from dataclasses import dataclass

from refcomp.ir.types import DType


@dataclass(frozen=True)
class Target:
    lanes: int = 8
    """float32 values in one vector register."""
    registers: int = 16
    """Vector registers."""
    threads: int = 1
    l1_bytes: int = 32 << 10
    """Only the counted cost reads it. No schedule does."""
    l2_bytes: int = 512 << 10
    """It sizes a matmul's blocks of rows, and the pieces of a producer."""
    wake_work: int = 1 << 18
    """Waking the other threads costs this many operations, so a smaller program never does."""

    def lanes_of(self, dtype: DType) -> int:
        """Narrow types get no more lanes than float32, which they are often converted to."""
        return max(1, self.lanes * 4 // max(dtype.itemsize, 4))
