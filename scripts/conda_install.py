"""Installs a package of conda-forge where there is no micromamba: conda_install.py PREFIX NAME."""

import asyncio
import sys
from pathlib import Path

from rattler import install, solve


async def main(prefix: str, name: str, channel: str = "conda-forge") -> None:
    records = await solve([channel], [name])
    await install(
        records,
        target_prefix=prefix,
        cache_dir=Path(f"{prefix}.cache"),
        show_progress=False,
    )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
