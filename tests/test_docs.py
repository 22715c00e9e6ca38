import re
import shutil
from pathlib import Path

import eyestream
from eyestream.results.layout import CLOCK, MEASURED

ROOT = Path(__file__).parents[1]


def test_the_python_examples_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(example, names)
    assert names["blinks"].kind.tolist() == ["full", "partial"] and names["found"].status.item() == 1


def test_every_variable_and_attribute_of_a_result_is_described(store):
    result, page = eyestream.open(store), (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert [name for name in (*CLOCK, *MEASURED, *result.attrs, *result["eye"].attrs) if f"`{name}`" not in page] == []
