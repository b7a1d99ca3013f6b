from robustqa_example import Hesitate, Ngrams

from robustqa.testing import check_attack, check_scorer


def test_hesitate():
    check_attack(Hesitate)


def test_ngrams():
    check_scorer(Ngrams)
