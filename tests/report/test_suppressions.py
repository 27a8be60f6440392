import json

import pytest
from report.logs import finding, frame, report, write_log

NATIVE = {"function": "void ops::scale<float>(float*, int)", "module": "/opt/libops.so.1", "language": "native"}
LIBRARY = frame("/env/site-packages/timm/layers.py", 5, "Block.forward")


def suppress(tmp_path, text, encoding="utf-8"):
    write_log(tmp_path / "logs", finding(stack=[NATIVE, frame(), LIBRARY]))
    (tmp_path / "s.txt").write_bytes(text.encode(encoding))
    return report(tmp_path, "--suppressions", "s.txt", "logs")


@pytest.mark.parametrize(
    "line, twin",
    [
        ("rule:foreign-pointer", "rule:host-pointer"),
        ("rule:foreign-*", "rule:*-stream"),
        ("function:ops::scale", "function:ops::sca"),
        ("function:scale", "function:cale"),
        ("function:forward", "function:Net.forward"),
        ('function:"void ops::*"', 'function:"int ops::*"'),
        ("file:train.py", "file:rain.py"),
        ("file:/job/*", "file:/jobs/*"),
        ("library:libops.so*", "library:libc.so*"),
        ("library:timm", "library:torch"),
        ("rule:foreign-pointer\tfile:timm/*  # why", "rule:foreign-pointer file:other.py"),
    ],
)
def test_a_line_silences_and_its_twin_is_listed_as_unused(tmp_path, line, twin):
    result = suppress(tmp_path, f"# reviewed\n\n{line}\n{twin}\n")
    assert (result.status, result.findings, len(result.report["suppressed"])) == (0, [], 1)
    assert [unused["place"] for unused in result.report["unused_suppressions"]] == ["s.txt:4"]
    assert f"Unused suppression at s.txt:4: {twin}" in result.stdout and "1 suppressed" in result.stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    assert suppress(tmp_path, "rule:foreign-pointer\u00a0file:train.py \r\n", encoding).status == 0


@pytest.mark.parametrize(
    "line, reason",
    [
        ("rule:foreign-ponter", "did you mean foreign-pointer?"),
        ("foreign-pointer", "write rule:foreign-pointer"),
        ("path:train.py", "does not start with"),
        ("file: train.py", "nothing follows 'file:'"),
        ('file:"a b', "not closed"),
    ],
)
def test_a_bad_line_gets_its_number(tmp_path, line, reason):
    result = suppress(tmp_path, f"rule:host-pointer\r\n{line}\n")
    assert result.status == 2 and "s.txt:2: " in result.stderr and reason in result.stderr


@pytest.mark.parametrize("file", ["/job/train.py", "/job/my [best] #1 'run'*.py", "/job/modèle 模型.py", "<cell 3>"])
def test_the_printed_line_is_ready_to_paste(tmp_path, file):
    write_log(tmp_path / "logs", finding(1, file=file), finding(2, file="/job/other.cu"))
    (tmp_path / "s.txt").write_text(report(tmp_path, "logs").stdout.split("To suppress: ")[1].splitlines()[0])
    assert [f["site"]["file"] for f in report(tmp_path, "--suppressions", "s.txt", "logs").findings] == [
        "/job/other.cu"
    ]


def test_one_site_stays_reported_for_callers_that_are_not_suppressed(tmp_path):
    write_log(tmp_path / "logs", finding(1, stack=[frame(), LIBRARY]), finding(2, stack=[frame()]))
    (tmp_path / "s.txt").write_text("library:timm")
    result = report(tmp_path, "--suppressions", "s.txt", "logs")
    assert [f["count"] for f in result.findings + result.report["suppressed"]] == [1, 1]


def made_at(id=1, line=2, function="Data.load", source="index = arange(2)", file="/job/data.py", **more):
    return finding(id, culprit={"origin": frame(file, line, function, source=source)}, **more)


@pytest.mark.parametrize(
    "later, status",
    [
        (made_at(line=40), 0),
        (made_at(function="load"), 0),
        (made_at(source=""), 0),
        (made_at(source="mask = ones(2)"), 66),
        (made_at(function="Data.save"), 66),
        (made_at(file="/job/model.py"), 66),
        (finding(), 66),
    ],
)
def test_the_printed_line_follows_its_origin_and_hides_no_other(tmp_path, later, status):
    write_log(tmp_path / "known", made_at())
    (tmp_path / "s.txt").write_text(report(tmp_path, "known").findings[0]["suppression"])
    write_log(tmp_path / "later", made_at(7), later)
    assert report(tmp_path, "--suppressions", "s.txt", "later").status == status


@pytest.mark.parametrize("term", ["rule:foreign-pointer", "origin:data.py", "origin:job/*.py:Data.load"])
def test_a_line_without_the_digest_covers_all_that_it_names(tmp_path, term):
    write_log(tmp_path / "logs", made_at(), made_at(2, source="mask = ones(2)"))
    (tmp_path / "s.txt").write_text(f"file:train.py {term}")
    assert report(tmp_path, "--suppressions", "s.txt", "logs").status == 0
    # A report has only the name of the second origin's file.
    saved = json.dumps(report(tmp_path, "logs").report)
    assert report(tmp_path, "--suppressions", "s.txt", "-", stdin=saved).status == (66 if "job/" in term else 0)


def test_a_finding_with_several_origins_or_sites_gives_a_line_for_each(tmp_path):
    folded = made_at(3, file="/job/loss.py", folded_into=1, site=frame("/job/loss.py"), stack=[frame("/job/loss.py")])
    write_log(tmp_path / "logs", made_at(), made_at(2, source="mask = ones(2)"), folded)
    result = report(tmp_path, "logs")
    lines = [line.partition("To suppress: ")[2] for line in result.stdout.splitlines() if "To suppress: " in line]
    assert len(lines) == 3 and result.findings[0]["suppressions"] == lines
    for left_out in (*lines, None):
        (tmp_path / "s.txt").write_text("\n".join(line for line in lines if line != left_out))
        for source in ("logs", "-"):
            again = report(tmp_path, "--suppressions", "s.txt", source, stdin=json.dumps(result.report))
            assert again.status == (66 if left_out else 0) and "Unused" not in again.stdout, (left_out, source)
