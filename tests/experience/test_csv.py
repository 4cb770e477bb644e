import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridrl_agents import Experience
from gridrl_agents.evaluation.experience import csv_file

HEADER = "s,a,reward,next_s,terminated,truncated\n"
CLEAN = HEADER + "36,0,-0.5,1024,0,0\n1024,2,10.0,47,1,0\n"
EXPECTED = Experience([36, 1024], [0, 2], [-0.5, 10], [1024, 47], [False, True])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("experience") / "moves.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Experience.load(path, **options)

    read.path = path
    return read


def test_the_file_that_is_written(read):
    EXPECTED.save(read.path)
    assert read.path.read_text() == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.upper().rstrip(),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,,,,,\n\n  \n"),
        CLEAN.replace("-0.5", '"\N{MINUS SIGN}0,5"'),
        CLEAN.replace("1024", '"1,024"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1024", "1.024,00"),
        CLEAN.replace("1024", "1\N{NO-BREAK SPACE}024"),
        "My moves, Monday\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        'Note,Terminated,Next State,Reward,Action,State\n"a,\nb",FALSE,1024,-5E-1,0,36.0\n,TRUE,47,10,2,1024',
    ],
)
def test_spreadsheet_forms_give_the_clean_result(read, text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        (CLEAN.removeprefix(HEADER), "no header"),
        (CLEAN.replace("reward", "rewrd"), "no column named reward"),
        (CLEAN.replace("terminated", "done"), "true ending from a time limit"),
        (CLEAN.replace("truncated", "state"), "2 columns for s"),
        (CLEAN.replace("-0.5", "-0,5"), "row 2: .* this row has 7.*decimal comma"),
        (CLEAN[:-5], "row 3: .* this row has 4"),
        (CLEAN.replace("10.0", "nan"), "row 3: reward must be a finite number"),
        (CLEAN.replace("10.0", ""), "row 3: reward .* not empty"),
        (CLEAN.replace("36,0", "36,up"), "row 2: a must be a whole number"),
        (CLEAN + "\n" * 900 + "-1,0,0,0,0,0", "row 904: s must be"),
        (CLEAN.replace("10.0", '"10'), "quotation mark"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        (CLEAN + "," * 10_000, "line is longer"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_mistakes_are_named(read, content, message):
    with pytest.raises(ValueError, match=f"moves.csv: .*{message}"):
        read(content)


def test_a_mark_that_may_part_thousands_is_never_guessed(read):
    text = HEADER.replace(",", ";") + "0;0;1,250;0;0;0\n"
    with pytest.raises(ValueError, match=r"may be 1\.25 or 1250"):
        read(text)
    assert read(text, decimal=",").reward[0] == 1.25
    assert read(text, decimal=".").reward[0] == 1250
    assert read(text + "0;0;0,5;0;0;0\n").reward[0] == 1.25
    with pytest.raises(ValueError, match="may be 1 or 1000"):
        read(text.replace("0;0;1,250", "1.000;0;5"))


@pytest.mark.parametrize(
    ("row", "s", "reward"),
    [
        ("2.000;0;0,5;0", 2000, 0.5),
        ("2,000;0;0.5;0", 2000, 0.5),
        ("2.000;0;0.5;0", 2, 0.5),
        ("2.000;0;1.250;1.025", 2000, 1250),
        ("2.000;0;1,250;1.025", 2000, 1.25),
    ],
)
def test_other_numbers_settle_what_a_mark_means(read, row, s, reward):
    moves = read("\ufeff" + HEADER.replace(",", ";") + row + ";0;0\n")
    assert (moves.s[0], moves.reward[0]) == (s, reward)


def test_a_mark_that_is_used_in_both_ways_settles_nothing(read):
    with pytest.raises(ValueError, match=r"may be 2 or 2000.* both ways"):
        read(HEADER + "2.000,0,0.5,1.025,0,0\n")


def test_limits(read, monkeypatch):
    with read.path.open("wb") as file:
        file.truncate(csv_file.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="too large"):
        Experience.load(read.path)
    monkeypatch.setattr(csv_file, "MAX_ROWS", 1000)
    with pytest.raises(ValueError, match="more rows than the limit"):
        read(HEADER + "0,0,0,0,0,0\n" * 2000)


NUMBERS = st.integers(0, 2**31 - 1)
ROWS = st.tuples(NUMBERS, NUMBERS, st.floats(-1e12, 1e12), NUMBERS, st.booleans(), st.booleans())


@given(st.lists(ROWS, max_size=5))
def test_a_saved_file_reads_back_exactly(read, rows):
    experience = Experience(*([row[place] for row in rows] for place in range(6)))
    experience.save(read.path)
    assert Experience.load(read.path) == experience


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 5),
    st.binary(max_size=6) | st.text('0123456789,;.e-"\n\r \0\t', max_size=8).map(str.encode),
)
def test_a_damaged_file_gives_experience_or_a_clear_error(read, place, cut, junk):
    content = CLEAN.encode()
    try:
        experience = read(content[:place] + junk + content[place + cut :])
    except ValueError as error:
        assert type(error) is ValueError and str(error).startswith(str(read.path))
    else:
        assert (experience.s >= 0).all() and (abs(experience.reward) <= 1e12).all()
