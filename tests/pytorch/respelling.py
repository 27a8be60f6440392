"""Rewrites a program so that it does the same in other words, with every statement on the line where it was."""

import ast
import io
import re
import tokenize

SUFFIX = "_renamed"
FACTORIES = ("zeros", "ones", "empty", "tensor", "arange", "linspace", "full", "eye", "rand", "randn")
HELPERS = """
def _call(function, *args, **kwargs):
    return function(*args, **kwargs)


def _configured(name):
    global _device
    _device = {"chosen": name}["chosen"]
    return _device
"""
# Words that would mislead a search of the text.
COMMENT = (
    "  # was np.add(x.numpy()), before backward(); later: .half(), .cpu(), register_buffer, DataLoader(generator=)"
)
UNUSED = """
IDEAS = "DataLoader(shuffle=True), .numpy(), .to(torch.bfloat16), out of memory"


def _never_called(model, loader, generator, loss):
    model.half()
    loss.backward()
    pt.rand(1, generator=generator).numpy()
    return pt.utils.data.DataLoader(loader, shuffle=True, pin_memory=True)
"""


def _is_torchs(node, names):
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "torch" and node.attr in names


def _insertions(tree):
    """Each is a node with what goes before and after it. Those of inner nodes come later."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and re.fullmatch(r"cuda(:\d)?|cpu", str(node.value)):
            yield node, "_configured(", ")"
        elif isinstance(node, (ast.Assign, ast.Expr)) and any(_is_torchs(part, FACTORIES) for part in ast.walk(node)):
            yield node, 'pt.empty(1, device="cpu"); ', ""


def _class_members(nodes):
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    rows = [row for node in classes for row in node.body]
    targets = [target for row in rows for target in getattr(row, "targets", [getattr(row, "target", None)])]
    return {node.name for node in classes} | {target.id for target in targets if isinstance(target, ast.Name)}


def _name(variable):
    return variable.id if isinstance(variable, ast.Name) else variable.arg


def _replacements(tree):
    """Each is a start, an end and the text for what lies between."""
    parameters = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    bound = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    in_classes = _class_members(ast.walk(tree))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import) and node.names[0].name == "torch":
            yield _start(node), _end(node), "import torch, torch as pt; from _helpers import _call, _configured"
        elif isinstance(node, ast.Name) and (node.id == "torch" or node.id in bound - parameters - in_classes):
            yield _start(node), _end(node), "pt" if node.id == "torch" else node.id + SUFFIX
        elif isinstance(node, ast.Global):
            yield _start(node), _end(node), "global " + ", ".join(name + SUFFIX for name in node.names)
        elif isinstance(node, ast.keyword) and node.arg == "device":
            yield _start(node), _start(node.value), '**{"device": '
            yield _end(node), _end(node), "}"
        elif isinstance(node, ast.Call) and _is_torchs(node.func, FACTORIES):
            yield _start(node), _start(node), "_call("
            yield _end(node.func), (node.func.end_lineno, node.func.end_col_offset + 1), ", "
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "cuda" and not node.args:
            yield (node.end_lineno, node.end_col_offset - len("cuda()")), _end(node), 'to(_configured("cuda"))'


def _start(node):
    return node.lineno, node.col_offset


def _end(node):
    return node.end_lineno, node.end_col_offset


def _edited(text, edits):
    lines = text.splitlines(keepends=True)
    for (line, start), (_, end), new in sorted(edits, key=lambda edit: edit[:2], reverse=True):
        lines[line - 1] = lines[line - 1][:start] + new + lines[line - 1][end:]
    return "".join(lines)


def _with_comments(text):
    ends = {
        token.start[0]
        for token in tokenize.generate_tokens(io.StringIO(text).readline)
        if token.type == tokenize.NEWLINE
    }
    return "".join(line + COMMENT * (number in ends) + "\n" for number, line in enumerate(text.splitlines(), 1))


def respell(program, folder):
    """Writes the program into the folder, with PyTorch and its variables renamed, constructors called through a helper
    and beside a second one, and devices given by ** and from a variable that is bound again and again. Comments and
    unused code are added."""
    text = program.read_text()
    around = list(_insertions(ast.parse(text)))
    edits = [(_start(node), _start(node), before) for node, before, _ in around]
    text = _edited(text, edits + [(_end(node), _end(node), after) for node, _, after in around])
    (folder / "_helpers.py").write_text(HELPERS)
    (folder / program.name).write_text(_with_comments(_edited(text, _replacements(ast.parse(text)))) + UNUSED)
    return folder / program.name


def rename(program, folder):
    """Writes the program into the folder with each variable and parameter `x` as `_x_renamed`, even `self`."""
    text = program.read_text()
    nodes = list(ast.walk(ast.parse(text)))
    variables = [node for node in nodes if isinstance(node, (ast.Name, ast.arg))]
    bound = {_name(node) for node in variables if not isinstance(getattr(node, "ctx", None), ast.Load)}
    # These are also spelled where there is no variable.
    bound -= {node.arg for node in nodes if isinstance(node, ast.keyword)} | {"_"} | _class_members(nodes)
    bound -= {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    places = [(_start(node), _name(node)) for node in variables if _name(node) in bound]
    edits = [((line, at), (line, at + len(name)), f"_{name}{SUFFIX}") for (line, at), name in places]
    (folder / program.name).write_text(_edited(text, edits))
    return folder / program.name


def with_old_names(text):
    return re.sub(rf"\b_(\w+?){SUFFIX}\b", r"\1", text)
