import json
import re

import numpy as np

import jitcore


def test_the_report_and_its_page_show_the_findings_of_alias_analysis(tmp_path):
    report = jitcore.jit(lambda a: np.exp(a[1:])).explain(np.ones(9))
    (ir,) = [stage.ir for stage in report.stages if stage.name == "alias_analysis"]
    finding = r"// %\d+: a new buffer; overlaps no other buffer; private until it is returned"
    assert re.search(finding, ir)

    report.save_html(tmp_path / "page.html")
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', (tmp_path / "page.html").read_text(), re.DOTALL)[1])
    stages = {stage["name"]: stage["rows"] for stage in data["stages"]}
    assert "fuse_producers" not in stages  # it follows, and changes nothing
    rows = stages["alias_analysis"]
    (k,) = [k for k, (text, _, _) in enumerate(rows) if re.search(finding, text)]
    text, source_lines, _ = rows[k + 1]
    assert "= map" in text and source_lines
