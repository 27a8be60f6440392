"""A dry run leaves the user's files as they were, by either mechanism, with and without root."""

import fcntl
import os
import pty
import socket
import tempfile
from pathlib import Path

import pytest
from dryrun.sites import IS_ROOT, SYSTEM_PYTHON, USERS, as_user, can_mount
from harness import DEVGUARD, run


def snapshot(folder):
    def describe(path):
        status = path.lstat()
        contents = path.read_bytes() if path.is_file() else None
        return status.st_mode, status.st_ino, status.st_mtime_ns, status.st_ctime_ns, contents

    return {path: describe(path) for path in [folder, *folder.rglob("*")]}


def test_random_calls_give_what_they_would_and_change_nothing(site):
    for number in range(12):
        for path in ("c", "a/c", "a/a/a", "a/a/b", "a/b/d", "b/a", "b/c/c"):
            site.write(f"{number}/{path}", path)
        (site.work / f"{number}/d").symlink_to("a")
    site.hand_over()
    before, command = snapshot(site.work), [SYSTEM_PYTHON, site.installation / "random_file_calls.py", 7]
    result = site.run(*command)
    assert snapshot(site.work) == before
    assert result.stdout == run(*as_user(site.user), *command, cwd=site.work).stdout, result.stderr
    assert snapshot(site.work) != before


def test_children_read_back_their_changes_which_are_listed(site):
    for path in ("log", "gone", "kept", "checkpoint-1/model", "deep/1/2/3/4/5/6/7/file"):
        site.write(path)
    site.write("module.py", "")
    site.hand_over()
    before = snapshot(site.work)
    result = site.run(
        "sh",
        "-ec",
        """echo new >> log; cat log; rm gone; rm -r deep
           python3 -c 'import module, os; os.rename("checkpoint-1", "best")'
           cat best/model; mkdir bin; cp /bin/echo bin; cd bin; ./echo ran; /bin/pwd; id -u""",
        env={"PYTHONDONTWRITEBYTECODE": None},
    )
    assert result.stdout.splitlines() == ["old", "new", "old", "ran", f"{site.work}/bin", str(site.user)], result.stderr
    deleted = {("deleted", path) for path in ("gone", "deep/", "checkpoint-1/")}
    assert result.diverted == {("changed", "log"), ("created", "best/"), ("created", "bin/"), *deleted}
    assert snapshot(site.work) == before


def test_allowed_folders_really_change_but_links_out_of_them_do_not(site):
    site.write("secret")
    (site.work / "out").mkdir()
    (site.work / "out/link").symlink_to("../secret")
    script = """echo new > out/link; echo new > new/file; mkdir staged; echo new > staged/file
                python3 -c 'import os; os.replace("staged", "out/moved")'"""
    result = site.shell(script, options=["--allow-writes", "out", "--allow-writes", "new"])
    assert [(site.work / path).read_text() for path in ("secret", "new/file", "out/moved/file")] == [
        "old\n",
        *["new\n"] * 2,
    ]
    assert result.diverted == {("changed", "secret")}


def texts_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_an_allowed_folder_can_be_removed_and_made_again(site):
    names = ("remade", "removed", "replaced", "rotated", "runs/nested")
    for name in names:
        site.write(f"{name}/old")
    script = """rm -r remade removed replaced runs; ls; mkdir remade; mkdir -p runs/nested
                mkdir staged; echo new > staged/new; mv staged replaced; mv rotated backup; mkdir rotated
                echo new | tee remade/new rotated/new runs/nested/new > /dev/null; echo; ls"""
    result = site.shell(script, options=[word for name in names for word in ("--allow-writes", name)])
    assert result.stdout == "rotated\n\nbackup\nremade\nreplaced\nrotated\nruns\n"
    assert texts_in(site.work) == {f"{name}/new": "new\n" for name in names if name != "removed"}
    assert not (site.work / "removed").exists()
    # It has left the real folder, and so must not go with the scratch area.
    assert texts_in(result.kept) == {"backup/old": "old\n"}


def test_an_allowed_folders_contents_move_with_the_folder_around_it(site):
    for path in ("runs/1/saved/old", "runs/notes", "full/file"):
        site.write(path)
    script = """echo new > runs/1/saved/new; ! mv -T runs full 2> /dev/null; cat runs/1/saved/new
                mv runs backup; test ! -e runs; cat backup/1/saved/new; echo late > backup/1/saved/late
                mkdir -p staged/1/saved; echo staged > staged/1/saved/staged; mv staged runs
                echo next > runs/1/saved/next; ls runs/1/saved"""
    result = site.shell(script, options=["--allow-writes", "runs/1/saved"])
    assert result.stdout.split() == ["new", "new", "next", "staged"]
    real = {"notes": "old\n", "1/saved/staged": "staged\n", "1/saved/next": "next\n"}
    assert texts_in(site.work / "runs") == real
    assert texts_in(result.kept / "backup/1/saved") == {name: f"{name}\n" for name in ("old", "new", "late")}


def test_a_refused_rename_leaves_an_allowed_folder_as_it_was(site):
    for path in ("runs/saved/old", "other/file"):
        site.write(path)
    script = """rename() { python3 -c 'import os, sys; os.rename(*sys.argv[1:])' "$@" 2> /dev/null || echo refused; }
                rename other runs; rename runs runs/saved/inner; cat runs/saved/old; rm -r runs; ls"""
    result = site.shell(script, options=["--allow-writes", "runs/saved"])
    assert result.stdout.split() == ["refused", "refused", "old", "other"]


def test_a_file_that_is_linked_out_of_an_allowed_folder_and_removed_there_is_kept(site):
    site.write("out/model")
    script = "ln out/model best; rm out/model; echo new > staged; ln staged out/new; ! ln staged out/new 2> /dev/null"
    result = site.shell(script, options=["--allow-writes", "out"])
    assert texts_in(site.work) == {"out/new": "new\n"}
    assert texts_in(result.kept) == {"best": "old\n", "staged": "new\n"}


@pytest.mark.parametrize("folder", [".", "logs"])
def test_a_log_folder_gets_logs_and_nothing_else(site, folder):
    site.write(f"{folder}/metrics.jsonl")
    script = f'cd {folder}; echo new | tee metrics.jsonl other.jsonl; echo {{}} > "$DEVGUARD_LOG_DIR/log.jsonl"'
    site.shell(script, options=["--log-dir", folder])
    found = {name: text for name, text in texts_in(site.work / folder).items() if not name.endswith(".run.jsonl")}
    assert found == {"metrics.jsonl": "old\n", "log.jsonl": "{}\n"}


def test_compile_caches_get_new_files_and_keep_their_old_ones(site):
    for name in ("first", "second"):
        script = f"for f in ~/.triton/cache ~/mine; do mkdir -p $f; echo {name} | tee $f/first $f/{name}; done"
        result = site.shell(script, env={"CUDA_CACHE_PATH": site.home / "mine"})
        assert "mine were really added, because CUDA_CACHE_PATH" in result.stderr and ".triton" not in result.stderr
    added = {f"{folder}/{name}": f"{name}\n" for folder in (".triton/cache", "mine") for name in ("first", "second")}
    assert texts_in(site.home) == {**added, "mine/.devguard-cache": ""}


CODE = ["inductor/ab/cab.py", "inductor/triton/0/HASH/add.cubin", "triton/HASH/add.json"]
TUNING = ["inductor/ab/cab.best_config", "inductor/fxgraph/ab/key/entry", "inductor/cache/times"]
TUNING += ["inductor/aotautograd/key/entry", "inductor/triton/0/HASH/add.autotune.json", "triton/H/add.autotune.json"]


@pytest.mark.parametrize("mode, added", [(["--simulate", 1], CODE), (["--steps", 1], CODE + TUNING)])
def test_tuning_is_cached_only_from_real_gpus_and_a_lock_never(unforced, mode, added):
    caches = {"TORCHINDUCTOR_CACHE_DIR": unforced.work / "inductor", "TRITON_CACHE_DIR": unforced.work / "triton"}
    script = f"for f in {' '.join(CODE + TUNING)} triton/H/lock; do mkdir -p $(dirname $f); echo new > $f; done"
    unforced.shell(script, env=caches, mode=mode)
    assert {name for name in texts_in(unforced.work) if not name.endswith(".devguard-cache")} == set(added)


def test_a_dry_run_keeps_apart_in_a_cache_that_it_may_write_to(unforced):
    cache = unforced.work / "inductor"
    settings = {"options": ["--allow-writes", cache], "env": {"TORCHINDUCTOR_CACHE_DIR": cache}}
    assert unforced.shell("echo $TORCHINDUCTOR_CACHE_DIR", **settings).stdout == f"{cache}/devguard-dry-run\n"


@pytest.mark.parametrize("option", ["--steps", "--batches"])
def test_a_shortened_run_is_protected_and_one_that_ran_in_full_loses_nothing(site, option):
    site.write("model")
    cut = '{"schema": 1, "type": "simulator", "event": "cut", "name": "Cut."}'
    shortened = site.shell(f"echo new > model; echo '{cut}' > $DEVGUARD_LOG_DIR/1.sim.jsonl", mode=[option, 1])
    assert shortened.diverted == {("changed", "model")} and shortened.kept is None
    assert "Diverted and discarded: model" in shortened.stderr and "simulated" not in shortened.report
    whole = site.shell("echo new > model; truncate -s 65M large", mode=[option, 1])
    assert (whole.kept / "model").read_text() == "new\n" and (whole.kept / "large").exists()
    assert texts_in(site.work) == {"model": "old\n"}


def test_a_cache_variable_does_not_open_a_folder_with_other_things_in_it(site):
    site.write("runs/best.pt")
    result = site.shell("echo new | tee runs/best.pt runs/last.pt", env={"TRITON_CACHE_DIR": site.work / "runs"})
    assert texts_in(site.work) == {"runs/best.pt": "old\n"} and result.listed == ["runs/best.pt", "runs/last.pt"]


def test_diverted_files_can_be_kept(site):
    for path in ("notes", "gone", "checkpoint/deep/model"):
        site.write(path)
    script = "echo new >> notes; rm gone; mv checkpoint best; echo new > best/score; ln -s notes link; chmod 0 best"
    first, second = (site.shell(script, options=["--keep-writes", "../kept"]) for _ in range(2))
    expected = {"notes": "old\nnew\n", "link": "old\nnew\n", "best/deep/model": "old\n", "best/score": "new\n"}
    assert first.kept == Path(f"{site.top}/kept{site.work}") != second.kept
    assert texts_in(first.kept) == texts_in(second.kept) == expected
    assert f"Diverted and kept under {site.top}/kept: " in first.stderr
    assert (site.work / "checkpoint/deep/model").stat().st_nlink == 1


def test_the_scratch_area_stays_if_its_files_cannot_be_kept(unforced):
    unforced.hand_over()
    devguard = [unforced.installation / "bin/devguard", "--simulate", 1, "--allow-writes", "out"]
    job = ["--keep-writes", "out/kept", "sh", "-c", "echo new > notes; rmdir out/kept; touch out/kept"]
    result = run(*devguard, *job, cwd=unforced.work, env={"DEVGUARD_SCRATCH_DIR": unforced.temporary})
    (scratch,) = unforced.temporary.glob(".devguard-dry-*")
    assert f"kept under {scratch}" in result.stderr and "Could not copy" in result.stderr
    assert next(scratch.rglob("notes")).read_text() == "new\n"


def test_what_a_person_saved_is_kept_unasked(site):
    assert site.shell("echo new > notes").kept is None
    assert texts_in(site.shell("mkdir new; echo {} > new/a.ipynb").kept) == {"new/a.ipynb": "{}\n"}
    terminal, its_device = pty.openpty()
    at_a_terminal = ["sh", "-c", f'exec "$@" < {os.ttyname(its_device)}', "sh"]
    result = site.shell("echo new > notes; truncate -s 65M model", before=at_a_terminal)
    os.close(terminal)
    os.close(its_device)
    assert texts_in(result.kept) == {"notes": "new\n"}
    assert "lost without --keep-writes" in result.stderr and f"over 64 MiB: {site.work}/model." in result.stderr


def test_the_users_own_files_are_listed_first(unforced):
    result = unforced.shell("touch ~/.fontlist ~/notes $TMPDIR/a .hidden model", env={"XDG_CACHE_HOME": "/none"})
    assert result.listed[0] == "model" and result.listed[-2:] == [".hidden", f"{unforced.home}/.fontlist"]


def test_processes_follow_their_renamed_working_folder(site):
    site.write("running/deep/input")
    script = """cd running/deep; mv ../../running ../../done; echo new > output; /bin/pwd; ls
                cat ../../done/deep/output
                python3 -c 'import os; os.rename("../deep", "../../top"); print(os.getcwd(), open("input").read())'"""
    lines = site.shell(script).stdout.splitlines()
    assert lines == [f"{site.work}/done/deep", "input", "output", "new", f"{site.work}/top old", ""]
    assert texts_in(site.work) == {"running/deep/input": "old\n"}


def test_locks_hold_within_the_job_and_against_other_programs(site):
    for path in ("folder/counter", "flocked", "ranged"):
        site.write(path, "0")
    site.hand_over()
    with open(site.work / "flocked") as flocked, open(site.work / "ranged", "r+") as ranged:
        fcntl.flock(flocked, fcntl.LOCK_SH)
        fcntl.lockf(ranged, fcntl.LOCK_EX, 1)
        command = [SYSTEM_PYTHON, site.installation / "file_locks.py"]
        result, real = site.run(*command), run(*as_user(site.user), *command, cwd=site.work)
    assert result.stdout == real.stdout and real.stdout.endswith("counted 60\n"), result.stderr + real.stderr


def test_copying_a_large_file_that_was_only_read_is_reported(site):
    site.write("data")
    os.truncate(site.work / "data", 17 << 20)
    result = site.shell("head -c 1 <> data")
    assert not result.diverted and "Copied 17 MiB" in result.stderr and f"{site.work}/data" in result.stderr
    assert "Copied" not in site.shell("head -c 1 data").stderr


def test_pipes_sockets_shared_memory_and_inherited_descriptors_work(site):
    os.mkfifo(site.work / "pipe")
    site.write("inherited", "")
    talk = """import multiprocessing, socket
with multiprocessing.Manager() as manager: print(manager.list([1]))
client = socket.socket(socket.AF_UNIX); client.connect("service"); client.send(b"hello")"""
    reader = os.open(site.work / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with socket.socket(socket.AF_UNIX) as service, tempfile.NamedTemporaryFile(dir="/dev/shm") as shared:
        service.bind(str(site.work / "service"))
        service.listen()
        os.chmod(shared.name, 0o666)
        os.chown(shared.name, site.user, -1)
        script = (
            f"echo a > pipe; echo b > {shared.name}; echo c >&3; echo d >> /dev/fd/3; python3 -c '{talk}' 2>/dev/null"
        )
        result = site.shell(script, before=["sh", "-c", 'exec "$@" 3>>inherited', "sh"], options=["--allow-network"])
        assert service.accept()[0].recv(9) == b"hello" and shared.read() == b"b\n"
    assert os.read(reader, 9) == b"a\n" and result.stdout == "[1]\n"
    os.close(reader)
    assert (site.work / "inherited").read_text() == "c\nd\n"


def test_signals_and_stops_reach_the_job(site):
    script = """trap 'echo trapped' USR1; kill -USR1 $$; sleep 60 & kill -STOP $!
                until grep -qi '^State:.t' /proc/$!/status; do sleep 0.01; done
                kill -CONT $!; kill $!; wait $! || echo $?"""
    assert site.shell(script).stdout.split() == ["trapped", "143"]


def test_clean_up_does_not_follow_links(site):
    site.write("data/file")
    site.shell('mkdir new; ln -s "$PWD/data" new/link; ln -s "$PWD/data" link; chmod 0 new')
    assert (site.work / "data/file").read_text() == "old\n"


def abandon_scratch_area(site, script="mkdir made", options=()):
    """Returns what a devguard that was killed leaves behind."""
    devguard = [site.installation / "bin/devguard", "--simulate", 1, "--log-dir", site.top / "logs", *options]
    variables = {"DEVGUARD_SCRATCH_DIR": site.temporary, "DEVGUARD_PROTECTION": site.mechanism}
    run(*as_user(site.user), *devguard, "sh", "-c", f"{script}; kill -KILL $PPID", cwd=site.work, env=variables)
    (scratch,) = site.temporary.glob(".devguard-dry-*")
    with open(scratch / "devguard-scratch.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Waits for its helper to end.
    return scratch


def test_a_killed_runs_scratch_area_is_removed_by_the_next(unforced):
    unforced.hand_over()
    scratch = abandon_scratch_area(unforced)
    unforced.shell("true")
    assert not scratch.exists() and not (unforced.work / "made").exists()


def test_a_killed_runs_scratch_area_stays_if_it_has_the_only_copy_of_a_file(site):
    site.write("out/model")
    site.hand_over()
    scratch = abandon_scratch_area(site, "mv out/model best", ["--allow-writes", "out"])
    devguard = [*as_user(site.user), site.installation / "bin/devguard", "--simulate", 1]
    assert run(*devguard, "true", cwd=site.work, env={"DEVGUARD_SCRATCH_DIR": site.temporary}).status == 0
    assert [path.read_text() for path in scratch.rglob("best")] == ["old\n"]


@pytest.mark.skipif(not (IS_ROOT and can_mount(0)), reason="making mounts takes root")
def test_clean_up_does_not_enter_mounts(unforced):
    unforced.user = 0
    unforced.write("data/file")
    scratch = abandon_scratch_area(unforced)
    script = 'mkdir "$1/mount" && mount --bind data "$1/mount" && "$2" --simulate 1 true'
    words = ["unshare", "-m", "sh", "-c", script, "sh", scratch, unforced.installation / "bin/devguard"]
    assert run(*words, cwd=unforced.work, env={"DEVGUARD_SCRATCH_DIR": unforced.temporary}).status == 0
    assert [path.name for path in scratch.iterdir()] == ["mount"] and (unforced.work / "data/file").exists()


@pytest.mark.skipif(not (IS_ROOT and can_mount(0)), reason="making mounts takes root")
@pytest.mark.parametrize("user", USERS)
def test_nested_mounts_are_protected(unforced, user):
    unforced.user = user
    for path in ("disk/file", "single", "mounted/hidden", "mounted single"):
        unforced.write(path)
    mounts = 'mount --bind disk mounted && mount --bind single "mounted single" && exec "$@"'
    script = 'echo new | tee -a mounted/file "mounted single" >/dev/null; cat mounted/file "mounted single"'
    result = unforced.shell(script, before=["unshare", "-m", "sh", "-c", mounts, "sh"])
    assert result.stdout.split() == ["old", "new"] * 2
    assert result.diverted == {("changed", "mounted/file"), ("changed", "mounted single")}
    assert [(unforced.work / path).read_text() for path in ("disk/file", "single")] == ["old\n"] * 2


@pytest.mark.skipif(not IS_ROOT, reason="making another user's files takes root")
def test_other_users_files_are_protected_and_keep_their_permissions(unforced):
    unforced.hand_over()
    unforced.write("shared/open")
    unforced.write("shared/closed")
    (unforced.work / "shared").chmod(0o777)
    (unforced.work / "shared/open").chmod(0o666)
    result = unforced.run("sh", "-c", "cd shared; echo new >> open; touch new; echo new >> closed; cat open closed")
    assert result.stdout.split() == ["old", "new", "old"] and "Permission denied" in result.stderr
    assert result.diverted == {("changed", "shared/open"), ("created", "shared/new")}


def test_a_container_without_namespaces_is_served(unforced):
    unforced.write("model")
    result = unforced.shell(
        "echo new > model; cat model", before=[unforced.installation / "like_a_container", "ptrace"]
    )
    assert result.stdout == "new\n" and (unforced.work / "model").read_text() == "old\n"


def test_it_refuses_to_start_where_nothing_can_protect(unforced):
    unforced.hand_over()
    strict = [unforced.installation / "like_a_container", "nothing"]
    result = unforced.run("touch", "file", before=strict)
    assert result.status == 2 and not (unforced.work / "file").exists()
    assert all(
        words in result.stderr for words in ("cannot protect your files", "namespace", "ptrace", "--allow-writes")
    )
    assert unforced.run("touch", "file", before=strict, options=["--allow-writes", "/"]).status == 0
    assert (unforced.work / "file").exists()


def test_allowing_writes_to_a_file_is_an_error(unforced):
    unforced.write("file")
    unforced.hand_over()
    result = unforced.run("true", options=["--allow-writes", "file"])
    assert result.status == 2 and "--allow-writes file: Not a directory" in result.stderr


def test_the_environment_says_dry_run_and_keeps_the_users_choices(unforced):
    unforced.write("site/sitecustomize.py", "ORIGIN = 'user'")
    show = "import os, sys, sitecustomize as s; print(s.ORIGIN, 'torch' in sys.modules, sys.path[1][-4:])"
    script = f'echo $DEVGUARD_SIMULATED $WANDB_MODE $NEPTUNE_MODE; python3 -c "{show}"'
    result = unforced.shell(script, env={"WANDB_MODE": None, "NEPTUNE_MODE": "sync", "PYTHONPATH": "site"})
    assert result.stdout.split() == ["1", "offline", "sync", "user", "False", "site"]


@pytest.mark.parametrize("mode", [["--simulate", 1], ["--steps", 1]])
def test_a_script_that_overwrites_pythonpath_keeps_our_start_up(unforced, mode):
    show = "import sys; print(type(sys.meta_path[0]).__name__, sys.path[1])"
    assert unforced.shell(f'PYTHONPATH=/mine python3 -c "{show}"', mode=mode).stdout.split() == [
        "ImportWatcher",
        "/mine",
    ]


def test_a_traced_run_works_inside_another_protected_run(tmp_path):
    (tmp_path / "kept").write_text("old")
    job = ["sh", "-c", "cat /proc/self/comm; echo new > kept; cat kept"]
    inner = ["env", "DEVGUARD_PROTECTION=trace", DEVGUARD, "--timeout", 20, "--steps", 1, *job]
    result = run(DEVGUARD, "--simulate", 1, *inner, cwd=tmp_path)
    assert result.stdout == "cat\nnew\n" and (tmp_path / "kept").read_text() == "old", result.stderr
