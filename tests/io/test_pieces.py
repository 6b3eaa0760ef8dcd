import gzip

import pandas as pd
import pytest

from dubito.io.files.formats import read_pieces, read_raw
from dubito.io.options import ReadOptions

FRAME = pd.DataFrame({"n": range(900), "text": ["plain", 'two\nlines, "quoted"', "né"] * 300})
CSV = FRAME.to_csv(index=False)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "content",
    [
        CSV.encode(),
        CSV.replace(', ""', ',""').encode(),
        ("Title\n\n" + CSV + "Total,x\n").encode("utf-16"),
        gzip.compress(CSV.encode("cp1252")),
        FRAME.to_json(orient="records", lines=True).encode(),
        FRAME.to_parquet(compression=None),
    ],
    ids=["spaced", "csv", "utf-16", "gzip", "jsonl", "parquet"],
)
def test_the_pieces_make_up_the_whole(content, tmp_path):
    (path := tmp_path / "table").write_bytes(content)
    found = [piece.cells for piece in read_pieces(path, ReadOptions(), 1000)]
    assert len(found) > 3
    assert pd.concat(found).to_dict("list") == read_raw(path, ReadOptions()).cells.to_dict("list")
