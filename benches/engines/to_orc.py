"""Copies DIR/parquet/TABLE/*.parquet to DIR/orc/TABLE/*.orc."""

import sys
from pathlib import Path

import pyarrow
import pyarrow.orc
import pyarrow.parquet


def convert(root: Path) -> None:
    for source in root.glob("parquet/*/*.parquet"):
        table = pyarrow.parquet.read_table(source)
        # The ORC writer does not take string views.
        fields = [
            field.with_type(pyarrow.string())
            if pyarrow.types.is_string_view(field.type)
            else field
            for field in table.schema
        ]
        target = root / "orc" / source.parent.name / f"{source.stem}.orc"
        target.parent.mkdir(parents=True, exist_ok=True)
        table = table.cast(pyarrow.schema(fields))
        pyarrow.orc.write_table(
            table, target, compression="snappy", dictionary_key_size_threshold=0.8
        )


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
