import pytest

RULE = """
from gridrl_agents import Agent
class Mine(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        {}
"""
RIGHT = "self.update(s, a, reward + (0.0 if terminated else self.gamma * self.max_q(next_s)))"


def hand_in(folder, **bodies):
    for student, body in bodies.items():
        (folder / student).mkdir()
        (folder / student / "rule.py").write_text(RULE.format(body))
    return [f"{student}/rule.py:Mine" for student in bodies]


def test_a_right_rule_gives_status_0(gridrl, tmp_path):
    (rule,) = hand_in(tmp_path, a=RIGHT)
    assert "Mine agrees with QLearning" in gridrl(f"check {rule} --against q-learning").out
    assert "Did you mean" in gridrl(f"check {rule} --against q-lerning", fails=True).err


@pytest.mark.slow
def test_a_whole_class_is_checked_whatever_each_submission_does(gridrl, tmp_path):
    rules = hand_in(
        tmp_path,
        right=f"print('noise'); {RIGHT}",
        wrong=RIGHT.replace("self.gamma * ", ""),
        raises=r"raise KeyError(1) if s > 9 else ValueError('\x1b[2J')",
        exits="raise SystemExit(0)",
        garbled="def (",
    )
    said = gridrl(f"check {' '.join(rules)} absent.py --against q-learning --timeout 3600", fails=True)
    for row in (
        "right/rule.py:Mine pass honoured",
        "wrong/rule.py:Mine FAIL It leaves out the discount",
        "raises/rule.py:Mine FAIL It raised ValueError: ?[2J",
        "exits/rule.py:Mine FAIL It ended its process",
        "garbled/rule.py:Mine FAIL It could not be run: this is not valid Python",
        "absent.py FAIL It could not be run: absent.py: No such file",
        "1 of 6 passed",
    ):
        assert row in said.out
    assert (said.code, "noise" in said.out) == (1, False)


@pytest.mark.slow
def test_a_submission_that_hangs_is_stopped_and_the_next_is_checked(gridrl, tmp_path):
    rules = hand_in(tmp_path, a="while True: pass", b="while True: pass")
    said = gridrl(f"check {' '.join(rules)} --against q-learning --timeout 5 --workers 1", fails=True)
    assert all(f"{rule} FAIL It had not returned after 5 seconds" in said.out for rule in rules)


@pytest.mark.slow
def test_compare_tells_classes_of_one_name_apart(gridrl, tmp_path):
    first, second = hand_in(tmp_path, a=RIGHT, b="self.update(s, a, 0.0)")
    gridrl(f"compare CliffWalk-v0 -a {first} -a {second} --runs 2 --episodes 50 --out both")
    rows = (tmp_path / "both" / "summary.csv").read_text().splitlines()[1:]
    assert [first in rows[0], second in rows[1]] == [True, True]
    assert rows[0].replace(first, "") != rows[1].replace(second, "")
