"""Each kind of fix, on source text alone. «» marks the expression or the line that is its place."""

import ast

import pytest
from pytorch.package import load

devices, moves, register, fix = (load(f"fixes.{name}") for name in ("devices", "moves", "register", "fix"))
stacks, tree, handlers = load("python.stacks"), load("source.tree"), load("source.handlers")
BESIDE_X = fix.Wanted("cuda:0", "x.device")
GUARDED = "def f(b=1.0):\n    if torch.is_tensor(b) and c.is_tensor():\n        x * {}"
CHOSEN = "def f(b=None):\n    return x * {} if b is not None else {}"
TESTED = "def f():\n    b = g()\n    if {}:\n        {}\n    x * {}"
FILLED = "b.append({})\nb.append(0)\nnp.array({})"
SUM, OF_B = "b = «torch.tensor(0.0)»\n{}\nprint(b)", {"subject": "b"}
SUMMED = "b = torch.tensor(0.0)\nb = b + x / 2\nb = b + (x - 1)\nprint(b)"
IN_LIST = {"subject": "b", "is_list": True}
OF_A_TENSOR = {"function": "as_tensor"}
MODULE = "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n        {}\n"


def edited(folder, text, kind, **fields):
    """The text after the edit, or None if there is none."""
    text = "import torch\nfrom torch import nn\n" + text
    before, marked = text.partition("»")[0].split("«")
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2])
    path = folder / "job.py"
    path.write_text(text.replace("«", "").replace("»", ""))
    place = stacks.Location("<module>", str(path), line, (column, line, column + len(marked)))
    edits = kind(place, **{"wanted": BESIDE_X, **fields}).edits(tree.Sources())
    lines = path.read_text().split("\n")
    for edit in sorted(edits, key=lambda edit: (edit.line, edit.column))[::-1]:
        old = lines[edit.line - 1]
        lines[edit.line - 1] = old[: edit.column] + edit.text + old[edit.column + edit.length :]
    ast.parse("\n".join(lines))
    return "\n".join(lines[2:]) if edits else None


@pytest.mark.parametrize(
    ("text", "kind", "fields", "after"),
    [
        ("a = «torch.ones(3)»", devices.GiveDevice, {"function": "ones"}, "a = torch.ones(3, device=x.device)"),
        ("a = «torch.ones(3, **more)»", devices.GiveDevice, {"function": "ones"}, None),
        ("a = «torch.ones(3)»", devices.GiveDevice, {"function": "ones", "wanted": fix.Wanted("cuda:0")}, None),
        ("a = «torch.load(f, 'cpu')»", devices.GiveDevice, {"function": "load"}, "a = torch.load(f, x.device)"),
        ("a = «b.cuda(0)»", devices.RetargetMove, {}, "a = b.to(x.device)"),
        ("a = x * «b[0]»", moves.MoveAtUse, {}, "a = x * b[0].to(x.device)"),
        ("a = f(x, «b + 1»)", moves.MoveAtUse, {}, "a = f(x, (b + 1).to(x.device))"),
        ("a = x * «b»", moves.MoveAtUse, {"trust": fix.Trust.ADVICE}, None),
        ("def f(b=1.0):\n    if b is not None:\n        x * «b»", moves.MoveAtUse, {}, None),
        ("def f(b: 'float | Tensor'):\n    x * «b»", moves.MoveAtUse, {}, None),
        ("for b in (1.0, w):\n    x * «b»", moves.MoveAtUse, {}, None),
        ("b, c = d.get('b', 1), 0\nx * «b»", moves.MoveAtUse, {}, None),
        ("def f(b=None):\n    g(x, «b»)", moves.MoveAtUse, {}, None),
        (CHOSEN.format("«b»", "x"), moves.MoveAtUse, {}, CHOSEN.format("b.to(x.device)", "x")),
        (CHOSEN.format("b", "g(x, «b»)"), moves.MoveAtUse, {}, None),
        (GUARDED.format("«b»"), moves.MoveAtUse, {}, GUARDED.format("b.to(x.device)")),
        (TESTED.format("isinstance(b, torch.Tensor)", "b = b[0]", "«b»"), moves.MoveAtUse, {}, None),
        (TESTED.format("isinstance(b, float)", "pass", "«b»"), moves.MoveAtUse, {}, None),
        (
            TESTED.format("isinstance(b, float)", "return", "«b»"),
            moves.MoveAtUse,
            {},
            TESTED.format("isinstance(b, float)", "return", "b.to(x.device)"),
        ),
        (
            "def f(b=None):\n    x.gather(0, «b»)",
            moves.MoveAtUse,
            {},
            "def f(b=None):\n    x.gather(0, b.to(x.device))",
        ),
        ("«torch.LongTensor(torch.cat(b))»", devices.ReplaceConstructor, OF_A_TENSOR, "torch.as_tensor(torch.cat(b))"),
        ("«torch.LongTensor(b)»", devices.ReplaceConstructor, OF_A_TENSOR, None),
        ("«torch.rand(1, generator=g)»", moves.DrawThenMove, {}, None),
        (
            "«torch.rand(1, generator=g)».to(device=d)",
            moves.DrawThenMove,
            {},
            "torch.rand(1, generator=g, device=g.device).to(device=d)",
        ),
        (FILLED.format("x", "«b»"), moves.CopyToCpu, IN_LIST, FILLED.format("x.cpu()", "b")),
        ("b.append(y)\n" + FILLED.format("x", "«b»"), moves.CopyToCpu, IN_LIST, None),
        (SUM.format("b += x / 2\nb += x - 1"), moves.AddOutOfPlace, OF_B, SUMMED),
        (SUM.format("c = [b]\nb += x"), moves.AddOutOfPlace, OF_B, None),
        (SUM.format("b += x\nb *= x"), moves.AddOutOfPlace, OF_B, None),
        ("«b.cuda()»", moves.KeepMove, {"subject": "b"}, "b = b.cuda()"),
        ("def f():\n    «b.cuda()»", moves.KeepMove, {"subject": "b"}, None),
        ("a = «torch.from_numpy(b)»\nb[0] = 1", moves.MoveResult, {}, None),
        (
            MODULE.format("self.a = «[nn.ReLU()]»"),
            register.Register,
            {"subject": "a", "wrapper": "ModuleList"},
            MODULE.format("self.a = nn.ModuleList([nn.ReLU()])"),
        ),
        (MODULE.format("self.a = «torch.ones(1)»") + "Net().half()", register.Register, {"subject": "a"}, None),
        (
            MODULE.format("self.a = «torch.ones(1)»") + "# Net().half()",
            register.Register,
            {"subject": "a"},
            MODULE.format('self.register_buffer("a", torch.ones(1), persistent=False)') + "# Net().half()",
        ),
    ],
)
def test_edit(text, kind, fields, after, tmp_path):
    assert edited(tmp_path, text, kind, **fields) == after


@pytest.mark.parametrize(
    ("text", "is_tied"), [("x = a.cuda()", True), ("x = a.cuda() if flag else a", False), ("if flag: a.cuda()", False)]
)
def test_code_that_names_a_gpu_on_one_branch_is_not_tied_to_it(text, is_tied, tmp_path):
    (tmp_path / "job.py").write_text(f"b = 1\n{text}\n")
    assert tree.Source(str(tmp_path / "job.py")).names_a_gpu(1) == is_tied


@pytest.mark.parametrize(
    ("handler", "recovers"),
    [
        ("except RuntimeError:\n    pass  # out of memory", True),
        ("except ValueError:\n    pass", False),
        ("except KINDS:\n    pass", True),
        ("except RuntimeError:\n    raise", False),
        ("except RuntimeError as e:\n    if 'out of memory' not in str(e):\n        raise", False),
        ("except RuntimeError as e:\n    if 'same device' not in str(e):\n        raise", True),
        ("except RuntimeError as room:\n    if strict:\n        raise", True),
        (
            "except RuntimeError as e:\n    if not oom(e):\n        raise\ndef oom(e):\n    return 'memory' in str(e)",
            False,
        ),
    ],
)
def test_handler_is_judged_by_what_it_does(handler, recovers, tmp_path):
    path = tmp_path / "job.py"
    path.write_text(f"import sys\nKINDS = (KeyError, RuntimeError)\ntry:\n    look(sys._getframe())\n{handler}\n")
    found = []

    def look(frame):
        found.append(handlers.handler_of({"RuntimeError"}, "expected the same device", [frame], tree.Sources()))

    exec(compile(path.read_text(), path, "exec"), {"look": look})
    assert bool(found[0]) == recovers
