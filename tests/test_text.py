import subprocess
import sys

import pytest

from budwood import InputError
from budwood.util import text as text_module
from budwood.util.sizes import format_size, parse_size
from budwood.util.text import decode, read_text, well_formed

TEXT = "Café “Quince” – 5 €\n\n\tÜber, naïve…\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "mark"),
    [
        *((name, mark) for name in ("utf-8", "utf-16-le", "utf-16-be") for mark in ("", "\ufeff")),
        ("utf-32-le", "\ufeff"),
        ("cp1252", ""),
    ],
)
def test_every_encoding_and_line_end_reads_alike(encoding, mark, line_end):
    assert decode((mark + TEXT.replace("\n", line_end)).encode(encoding), "file") == TEXT


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
@pytest.mark.parametrize(
    "text",
    ["café", "It costs £5.", "Não há ações às três.", "Où est l’été ?", "„Größe“ ist „groß“"],
)
def test_a_short_western_text(text, encoding):
    assert decode(text.encode(encoding), "file") == text


def test_utf16_without_a_zero_byte():
    assert decode("接ぎ木".encode("utf-16"), "file") == "接ぎ木"


def test_the_odd_endings_of_dos_files():
    assert decode(b"a\r\r\nb\x1a", "file") == "a\nb"


def test_utf8_is_never_guessed_at():
    code = (
        "import sys; from budwood.util.text import decode\n"
        "print(decode('Ã©'.encode(), '') == 'Ã©', 'charset_normalizer' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"


def test_a_stray_byte_in_a_utf8_file_is_named():
    with pytest.raises(InputError, match=r"mixes UTF-8 with another encoding, first on line 4\."):
        decode(TEXT.encode() + b"caf\xe9", "file")


def test_an_argument_that_is_not_utf8():
    assert well_formed("caf\udce9", "The prompt") == "café"


def test_a_log_with_colour_codes_is_text():
    assert decode(b"\x1b[31mred\x1b[0m\x07\x0c", "log") == "\x1b[31mred\x1b[0m\x07\x0c"


@pytest.mark.parametrize(
    "data", [bytes(range(256)) * 9, b"%PDF-1.7\nplain", b"\0" * 50, b"\xff\xfea", b"\1\0\2\0" * 50]
)
def test_binary_is_refused(data):
    with pytest.raises(InputError, match="binary"):
        decode(data, "file")


def test_a_nul_in_wide_text_is_refused():
    with pytest.raises(InputError, match="binary"):
        decode(f"{TEXT * 9}\0".encode("utf-16"), "file")


def test_a_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text_module, "MAX_TEXT_BYTES", 10)
    (tmp_path / "a").write_text("a" * 11)
    with pytest.raises(InputError, match="over 10 B"):
        read_text(tmp_path / "a")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("苗圃的钥匙挂在绿色的门后面。每个星期四我们都要检查水泵，并且给所有的树苗浇水。", "gbk"),
        ("鍵は緑の扉の後ろにあります。毎週木曜日にポンプを点検して、苗木に水をやります。", "cp932"),
        (
            "Ключ висит за зелёной дверью. Каждый четверг мы проверяем насос и поливаем саженцы.",
            "cp1251",
        ),
    ],
)
def test_enough_text_in_another_script_tells_its_encoding(text, encoding):
    table = "id,note\n" + f"1,{text}\n" * 4
    assert decode(table.encode(encoding), "file") == table


def test_a_stray_zero_byte_is_named():
    with pytest.raises(InputError, match="zero byte on line 4"):
        decode(TEXT.encode() + b"a\0b", "file")


def test_sizes():
    sizes = [parse_size(size) for size in ("12", "1.5GB", "2 mib", "3k")]
    assert sizes == [12, 1_500_000_000, 2 * 2**20, 3000]
    assert [format_size(size) for size in (12, 999_960, 10**10)] == ["12 B", "1.0 MB", "10.0 GB"]
    for bad in ("", "-1", "1,5GB", "big", "nan"):
        with pytest.raises(InputError):
            parse_size(bad)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("苗圃的钥匙挂在绿色的门后面。", "gbk"),
        ("鍵は緑の扉の後ろにあります。", "shift_jis"),
        ("Ключ за дверью.", "cp1251"),
    ],
)
def test_another_legacy_encoding_is_refused_rather_than_misread(text, encoding):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        decode(text.encode(encoding), "file")
