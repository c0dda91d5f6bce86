"""The child's last step: run the parts, and report on a channel of its own.

Names are bound before a program runs, and this module has its own copy of the builtins, so a
program that replaces `exec` or `os.write` changes nothing here.
"""

import _signal  # type: ignore[import-not-found]
import builtins
import posix
import sys
from _json import encode_basestring_ascii, make_encoder
from posix import _exit, write

_MAX_ERROR = 1000


def main(parts: tuple[str, ...], secret: str, seconds: float, null: int) -> None:
    # Until now stderr carried any failure to start. From here it is ours alone.
    channel = posix.dup(2)
    posix.dup2(null, 0)
    posix.dup2(null, 2)
    posix.close(null)

    def report(kind: str, text: str = "") -> None:
        data = f"\n{secret} {kind} {text}\n".encode(errors="replace")
        while data:
            data = data[write(channel, data) :]

    out_of_memory = f"\n{secret} memory \n".encode()  # There may be no room to build it later.
    names = [f"<part {index}>" for index in range(len(parts))]
    stdout = sys.stdout
    module = sys.modules["__main__"] = type(sys)("__main__")
    scope = vars(module)
    scope["__builtins__"] = builtins
    report("ready")
    _signal.setitimer(_signal.ITIMER_PROF, max(seconds, 0.001))
    try:
        try:
            codes = []
            for index, part in enumerate(parts):
                report("part", str(index))
                codes.append(compile(part, names[index], "exec", dont_inherit=True))
            for index, code in enumerate(codes):
                report("part", str(index))
                try:
                    exec(code, scope)
                finally:
                    if not stdout.closed:
                        stdout.flush()
            try:
                result = _encode(scope.get("__result__"))
            except (TypeError, ValueError, RecursionError):
                report("unencodable")
            else:
                report("done", result)
        except SystemExit:
            pass
        except MemoryError:
            raise
        except BaseException as error:
            report("error", _explain(error, names))
    except MemoryError:
        write(channel, out_of_memory)
    finally:
        _exit(0)  # At once, so that no exit handler or finaliser runs after the verdict.


def _encode(value: object) -> str:
    """As `json.dumps`, whose import would add a third to the cost of a run."""

    def refuse(_: object) -> None:
        raise TypeError

    encoder = make_encoder({}, refuse, encode_basestring_ascii, None, ":", ",", False, False, True)
    return "".join(encoder(value, 0))


def _explain(error: BaseException, names: list[str]) -> str:
    """`line kind: message`, where the line is the innermost one in a part, or 0."""
    line = 0
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_code.co_filename in names:
            line = traceback.tb_lineno
        traceback = traceback.tb_next
    try:
        if isinstance(error, SyntaxError) and error.filename in names:
            line, message = error.lineno or 0, error.msg
        else:
            message = str(error)
    except Exception:
        message = ""
    text = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return f"{line or 0} {' '.join(text[:_MAX_ERROR].split())}"
