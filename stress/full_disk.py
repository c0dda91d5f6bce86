"""Use a home on a disk that fills up. DISK is a small, empty file system, such as a 20 MB tmpfs."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from tests.library.support import boxes
from tests.support import in_new_process, prose, run_in_new_process
from tests.tiny import write_model


def main() -> None:
    disk, work = Path(sys.argv[1]), Path(tempfile.mkdtemp())
    model, home = write_model(work / "tiny.gguf"), {"BUDWOOD_HOME": str(disk / "home")}
    elsewhere = {"BUDWOOD_HOME": str(work / "home")}

    def budwood(*arguments: object, env: dict = home) -> tuple[int, str]:
        done = in_new_process(*arguments, "--json", env=env | {"BUDWOOD_MODEL": str(model)})
        assert b"Traceback" not in done.stderr, done.stderr
        print(arguments[0], done.returncode, done.stderr.decode().strip()[-150:])
        return done.returncode, done.stdout.decode()

    def work_on(number: int) -> list[int]:
        (tasks := work / "tasks.json").write_text(json.dumps([vars(boxes(number, 3, 1))]))
        (text := work / f"{number}.txt").write_text(prose(number, 100_000))
        asked = ("-s", prose(number, 3000), "Why?")
        warm, fresh = (
            run_in_new_process(model, *asked, *more, env=home) for more in ([], ["--fresh"])
        )
        assert warm["logits_sha256"] == fresh["logits_sha256"]
        run_in_new_process(model, *asked, env=elsewhere)
        budwood("export", work / "other.pack", env=elsewhere)
        commands = (("learn", tasks), ("add", text), ("import", work / "other.pack", "--threads=1"))
        return [budwood(*one)[0] for one in (*commands, ("export", disk / "a.pack"))]

    assert work_on(2) == [0] * 4
    with (disk / "filler").open("wb", buffering=0) as filler, contextlib.suppress(OSError):
        while filler.write(bytes(4096)):
            pass
    assert work_on(3) == [1] * 4
    (disk / "filler").unlink()
    assert len(json.loads(budwood("library", "list")[1])) == 1
    assert work_on(3) == [0] * 4
    assert budwood("store", "check")[0] == 0
    print("A full disk changed no answer and lost nothing.")


if __name__ == "__main__":
    main()
