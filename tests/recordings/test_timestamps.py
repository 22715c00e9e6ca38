import numpy as np
import pytest

from eyestream import EyestreamError
from eyestream.recordings.timestamps import read_timestamps


@pytest.mark.parametrize(
    "text",
    [
        "10.0\n10.025\n10.05\n10.075\n",
        "\ufeffTime\r\n10\r\n10.025\r\n10.05\r\n10.075\r\n\r\n",
        "10\n10,025\n10,05\n10,075",
        'Zeit\n"10,000"\n"10,025"\n"10,050"\n"10,075"',
        "Session 3;;\n;;\nFrame;TIME (ms);\n0;10000;\n1;10025;\n\n2;10050;\n3;10075;\n",
        "Exported,2027-01-02\nframe,timestamp [ns]\n0,10000000000\n1,10025000000\n2,10050000000\n3,10075000000",
        "frame,time\n[-],[ms]\n0,10000\n1,10025\n2,10050\n3,10075\nEnd of file",
        "0,10000\n1,10025\n2,10050\n3,10075",
        "frame\ttime_s\tgain\n0\t10\t3\n1\t10,025\t3\n2\t10,05\t3\n3\t10,075\t3",
        "# timecode format v2\n10000\n10025\n10050\n10075",
        "  0   10000000\n  1   10025000\n  2   10050000\n  3   10075000\n",
        "1.0000e+01\n1.0025e+01\n1.0050e+01\n1.0075e+01",
        "\n".join(f"1970-01-01T01:00:10.{ms:03}0000+01:00" for ms in (0, 25, 50, 75)),
    ],
)
def test_a_column_as_people_save_it(text, tmp_path):
    (tmp_path / "times.csv").write_bytes(text.encode())
    stamps = read_timestamps(tmp_path / "times.csv")
    np.testing.assert_allclose(stamps.values / stamps.ticks_per_second, [10, 10.025, 10.05, 10.075])


def test_nanoseconds_keep_every_digit(tmp_path):
    values = 1_728_546_105_870_000_001 + np.arange(4) * 5_000_000
    np.savetxt(tmp_path / "times.txt", values, "%d")
    assert read_timestamps(tmp_path / "times.txt").values.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows of numbers"),
        (b"time\n0.1\n0.2\nsoon\n0.4", "line 4 has 'soon'"),
        (b"time\n#DIV/0!\n0.2\n0.3\n0.4", "line 2 has '#DIV/0!'"),
        (b"time\n0.1\nsoon\n0.3\n0.4\n0.5", "line 3 has 'soon'"),
        (b"frame\n0\n1\n2\n3", "which of 'frame'"),
        (b"a,b\n0.1,5.0\n0.2,5.1\n0.3,5.2", "which of 'a', 'b'"),
        (b"1.72855E+18\n" * 4, "spreadsheet has rounded"),
        (b"time\n1.000,5\n1.001,5\n1.002,5\n", "1.000"),
        ("time\n1\n2".encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_an_unclear_file_names_the_cause(content, cause, tmp_path):
    (tmp_path / "times.csv").write_bytes(content)
    with pytest.raises(EyestreamError, match=cause):
        read_timestamps(tmp_path / "times.csv")
