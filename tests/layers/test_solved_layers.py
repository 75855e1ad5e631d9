import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import cnntrans_tf as ct
from cnntrans_tf.training import train_head

import tiny_bert


def test_the_kernel_layer_against_numpy():
    random = np.random.default_rng(0)
    x, marks = random.normal(size=(5, 2, 3)), random.normal(size=(4, 2, 3))
    weights, coefficients, bias = np.array([0.2, 0.9]), random.normal(size=(4, 2)), [1.0, -1.0]
    layer = ct.layers.RBFScores(2, 4)
    layer.build(x.shape)
    norms = np.square(marks).mean(2) @ weights
    layer.set_weights([marks.reshape(4, 6), weights, norms, coefficients, np.array(bias)])
    kernel = np.exp(-np.square(x[:, None] - marks).mean(3) @ weights)
    np.testing.assert_allclose(layer(x), kernel @ coefficients + bias, atol=1e-5)


def test_blocks_and_contrast_by_hand():
    stack = np.arange(3.0).reshape(1, 3, 1)
    blocks = ct.layers.StackBlocks(2)([stack, 10 * stack])
    assert np.ravel(blocks).tolist() == [0, 1.5, 0, 15]
    assert np.ravel(ct.layers.PairContrast()(blocks)).tolist() == [0, 13.5, 0, 22.5]


def test_the_bag_is_tf_idf(features, corpus, bert):
    layer = train_head("ngrams", None, features).head.get_layer("scores")
    tokenizer = tiny_bert.reference_tokenizer(bert)
    reference = TfidfVectorizer(
        tokenizer=lambda text: tokenizer.encode(text).tokens,
        token_pattern=None,
        ngram_range=(1, 2),
        binary=True,
    ).fit(corpus[0])
    texts = ["my apple apple apple pear", "", "unheard of saw", "old Texas"]
    identity = ct.layers.NGramScores(layer.count + 1, layer.count)
    identity.build(None)
    identity.set_weights(
        [*layer.get_weights()[:2], np.eye(layer.count + 1), np.zeros(layer.count + 1)]
    )
    bags = identity(ct.extract(texts, backbone=bert, features="ids").to_numpy("ids")).numpy()
    # Each column's n-gram, read back from its key, says which of the reference's it must equal.
    keys = layer.keys.numpy()[:-1].tolist()
    names = [
        " ".join(
            tiny_bert.VOCABULARY[(part - 1) // 2].lower() for part in divmod(key, 2**24) if part
        )
        for key in keys
    ]
    columns = {name.lower(): column for name, column in reference.vocabulary_.items()}
    assert sorted(names) == sorted(columns)
    expected = reference.transform(texts).toarray()[:, [columns[name] for name in names]]
    np.testing.assert_allclose(bags, np.pad(expected, [(0, 0), (0, 1)]), atol=1e-6)
