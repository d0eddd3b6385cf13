"""String tensors, and the operators that read or encode them."""

import numpy as np
import pytest

import ferrite
from tests.harness import (
    Constant,
    assert_same,
    check,
    every_target,
    every_target_if_full,
    ints,
    one_node,
    onnx_runtime,
    reference,
    run,
)

ML = "ai.onnx.ml"


def texts(*values):
    return np.array(values, object)


def words(*shape, seed=0):
    choices = texts("", "a", "b", "ab", "Zebra", "żółw", "two words")
    return np.random.default_rng([seed, *shape]).choice(choices, shape)


X = words(3, 4)
MOVERS = {
    "Compress": ([X, np.array([True, False, True])], {"axis": 0}, X[[0, 2]]),
    "Concat": ([X, Constant(words(1, 4)), X], {"axis": 0}, np.vstack([X, words(1, 4), X])),
    "Equal": ([X, Constant(words(4))], {}, words(4) == X),
    "Expand": ([words(4), ints(2, 1)], {}, np.stack([words(4)] * 2)),
    "Flatten": ([X], {"axis": 0}, X.reshape(1, -1)),
    "Gather": ([Constant(X), ints(2, -3)], {}, X[[2, 0]]),
    "GatherElements": ([X, ints(3, 0, 1)[:, None]], {"axis": 1}, X[[0, 1, 2], [3, 0, 1]][:, None]),
    "GatherND": ([X, np.int64([[2, 1]])], {}, X[[2], [1]]),
    "NonZero": ([X], {}, np.stack(np.nonzero(X != ""))),
    "OneHot": ([ints(1), ints(3), texts("off", "on")], {}, texts(["off", "on", "off"])),
    "Pad": ([texts("a"), ints(1, 2)], {}, texts("", "a", "", "")),
    "Reshape": ([X, ints(-1, 2)], {}, X.reshape(-1, 2)),
    "Resize": ([X, None, np.float32([1, 2])], {}, X.repeat(2, 1)),
    "ScatterND": ([texts("a", "b"), ints(1)[None], texts("c")], {}, texts("a", "c")),
    "Shape": ([X], {}, ints(3, 4)),
    "Size": ([X], {}, np.int64(12)),
    "Slice": ([X, ints(-1), ints(0), ints(1), ints(-2)], {}, X[:, :0:-2]),
    "Tile": ([X, ints(2, 1)], {}, np.tile(X, (2, 1))),
    "Transpose": ([X], {}, X.T),
    "Trilu": ([texts(["a", "b"], ["c", "d"])], {}, texts(["a", "b"], ["", "d"])),
    "Unique": ([X], {}, np.unique(X)),
    "Unsqueeze": ([X, ints(0)], {}, X[None]),
    "Where": ([X == "a", texts("yes"), X], {}, np.where(X == "a", "yes", X)),
}


@every_target_if_full
@pytest.mark.parametrize("op", MOVERS)
def test_an_operator_that_moves_elements_takes_strings(target, op):
    inputs, attributes, expected = MOVERS[op]
    check(target, one_node(op, inputs, **attributes), [expected])


def test_strings_cross_as_they_are():
    x = texts("zero\0byte", "", "\udcff not UTF-8", "日本語")
    assert run("cpu", one_node("Identity", [x]))[0].tolist() == x.tolist()
    for given in (np.array(["a", "bc"]), np.array([b"a", b"bc"]), ["a", "bc"]):
        case = one_node("Identity", [texts("", "")]).fed(given)
        assert run("cpu", case)[0].tolist() == ["a", "bc"]
    assert run("cpu", one_node("Transpose", [words(0, 2)]))[0].shape == (2, 0)
    with pytest.raises(TypeError, match="must hold strings, not 1"):
        run("cpu", one_node("Identity", [texts("")]).fed(texts(1)))


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        (np.float32([0.1, -2, 1e30, np.nan, -np.inf]), ["0.1", "-2", "1e+30", "NaN", "-INF"]),
        (np.float64([1 / 3]), ["0.3333333333333333"]),
        (np.int64([2**63 - 1, -5]), ["9223372036854775807", "-5"]),
        (np.uint64([2**64 - 1]), ["18446744073709551615"]),
        (np.array([True, False]), ["1", "0"]),
    ],
)
def test_numbers_survive_a_cast_to_text_and_back(numbers, expected):
    check("cpu", one_node("Cast", [numbers], to=8), [texts(*expected)])
    check("cpu", one_node("CastLike", [texts(*expected), numbers]), [numbers], rtol=0, atol=0)


def test_a_cast_reads_the_spellings_that_onnx_names():
    x = texts("+INF", "inf", "nAn", "1E8", " 2.5 ")
    check("cpu", one_node("Cast", [x], to=1), [np.float32([np.inf, np.inf, np.nan, 1e8, 2.5])])
    check("cpu", one_node("Cast", [texts("100.5")], to=6), [np.int32([100])])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (one_node("Cast", [texts("twelve")], to=1), "'twelve' is not a number"),
        (one_node("Concat", [texts("a"), np.int32([1])], axis=0), "input 1 is int32, not string"),
        (one_node("Gather", [texts("a"), ints(1)]), "index 1 is outside axis 0"),
        (one_node("RegexFullMatch", [texts("a")], pattern="(a"), "not an RE2 pattern"),
        (one_node("StringConcat", [words(2), words(3)]), "do not broadcast"),
        (
            one_node("ScatterElements", [texts("a"), ints(0), texts("b")], reduction="add"),
            "cannot be combined",
        ),
        (
            one_node("OneHotEncoder", [texts("c")], domain=ML, cats_strings=["a"], zeros=0),
            "'c' is not one of the categories",
        ),
        (
            one_node("OneHotEncoder", [ints(4)], domain=ML, cats_int64s=[1], zeros=0),
            "4 is not one of the categories",
        ),
    ],
)
def test_what_has_no_meaning_is_an_error(case, message):
    with pytest.raises(ferrite.FerriteError, match=message):
        run("cpu", case)


def test_concatenation_broadcasts():
    a, b = words(2, 1, 3), words(4, 1)
    check("cpu", one_node("StringConcat", [a, b]), [a + b])


@pytest.mark.parametrize("delimiter", [None, "a", "ab"])
@pytest.mark.parametrize("most", [-1, 0, 2])
def test_splitting_follows_python(delimiter, most):
    random = np.random.default_rng(2)
    x = texts(*("".join(random.choice(list("ab \t"), n % 11)) for n in range(40)))
    # ONNX drops trailing white space even from the part after the last cut, and Python keeps it.
    rows = [(text if delimiter else text.rstrip()).split(delimiter, most) for text in x]
    width = max(map(len, rows))
    padded = texts(*(row + [""] * (width - len(row)) for row in rows))
    attributes = {"delimiter": delimiter, "maxsplit": None if most < 0 else most}
    check("cpu", one_node("StringSplit", [x], 2, **attributes), [padded, ints(*map(len, rows))])


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper)])
def test_every_letter_changes_case_as_in_python(action, change):
    letters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    expected = [change(letter) if len(change(letter)) == 1 else letter for letter in letters]
    case = one_node("StringNormalizer", [texts("".join(letters))], case_change_action=action)
    assert run("cpu", case)[0].tolist() == ["".join(expected)]


def test_stop_words_match_in_any_case():
    case = one_node("StringNormalizer", [texts("ÉTÉ", "Hiver", "été")], stopwords=["Été"])
    check("cpu", case, [texts("Hiver")])


@every_target
@pytest.mark.parametrize(
    ("op", "x", "attributes", "expected"),
    [
        (
            "LabelEncoder",
            ints(2**60 + 1, 2**60, 5, -7),
            {"keys_int64s": [5, 2**60 + 1, -7, 5], "values_strings": ["old", "big", "low", "new"]},
            texts("big", "_Unused", "new", "low"),
        ),
        (
            "LabelEncoder",
            np.float32([np.nan, -0.0, 3, np.inf]),
            {"keys_floats": [0.0, np.nan, np.inf], "values_int64s": [1, 2, 3]},
            ints(2, 1, -1, 3),
        ),
        (
            "LabelEncoder",
            texts("b", "c"),
            {"keys_strings": ["a", "b"], "values_floats": [1.0, 2.0], "default_float": 9.0},
            np.float32([2, 9]),
        ),
        (
            "LabelEncoder",
            ints(1, 2),
            {"classes_strings": ["a", "b"], "opset": 1},
            texts("b", "_Unused"),
        ),
        (
            "CategoryMapper",
            texts("b", "c"),
            {"cats_strings": ["a", "b"], "cats_int64s": [4, 6]},
            ints(6, -1),
        ),
        (
            "CategoryMapper",
            ints(4, 5),
            {"cats_strings": ["a", "b"], "cats_int64s": [4, 6], "default_string": "?"},
            texts("a", "?"),
        ),
        (
            "OneHotEncoder",
            texts("b", "c"),
            {"cats_strings": ["a", "b"]},
            np.float32([[0, 1], [0, 0]]),
        ),
        (
            "OneHotEncoder",
            np.float32([[7, 3]]),
            {"cats_int64s": [7, 3]},
            np.float32([[[1, 0], [0, 1]]]),
        ),
    ],
)
def test_encoders_look_their_keys_up(target, op, x, attributes, expected):
    check(target, one_node(op, [x], domain=ML, **attributes), [expected])


@every_target_if_full
@pytest.mark.parametrize("seed", range(6))
def test_tf_idf_agrees_with_the_references(target, seed):
    random = np.random.default_rng(seed)
    grams = [np.unique(random.integers(0, 4, (3 * n, n)), axis=0) for n in (1, 2, 3)]
    pool = np.concatenate([level.ravel() for level in grams])
    count, shortest = sum(map(len, grams)), int(random.integers(1, 3))
    attributes = {
        "mode": ["TF", "IDF", "TFIDF"][seed % 3],
        "min_gram_length": shortest,
        "max_gram_length": int(random.integers(shortest, 4)),
        "max_skip_count": int(random.integers(0, 3)),
        "ngram_counts": np.cumsum([0, grams[0].size, grams[1].size]).tolist(),
        "ngram_indexes": random.permutation(count).tolist(),
        "weights": random.random(count).tolist(),
        "opset": 9,
    }
    x = random.integers(0, 5, (3, 17) if seed % 2 else 17)
    case = one_node("TfIdfVectorizer", [x], pool_int64s=pool.tolist(), **attributes)
    # The weights follow the pool's order, but onnx.reference reads them in the columns'.
    by_column = np.take(attributes["weights"], np.argsort(attributes["ngram_indexes"]))
    reordered = attributes | {"weights": by_column.tolist()}
    expected = reference(one_node("TfIdfVectorizer", [x], pool_int64s=pool.tolist(), **reordered))
    assert_same(onnx_runtime(case), expected)
    check(target, case, expected)
    as_text = [x.astype(str).astype(object)]
    pool_strings = pool.astype(str).tolist()
    check(
        target,
        one_node("TfIdfVectorizer", as_text, pool_strings=pool_strings, **attributes),
        expected,
    )
