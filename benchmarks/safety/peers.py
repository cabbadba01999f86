"""Runs in the peers' environment: a task's name and rows in, its result out, both as JSON."""

import json
import sys
import time


def presidio(texts):
    """Its six pattern recognisers alone, which is its fastest form: no language model runs."""
    import tldextract
    from presidio_analyzer import predefined_recognizers as known

    # By default it downloads the list of public suffixes.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    names = ("Email", "Phone", "CreditCard", "Iban", "UsSsn", "Ip")
    recognisers = [getattr(known, f"{name}Recognizer")() for name in names]

    def run():
        return [
            [
                (found.start, found.end, found.entity_type)
                for one in recognisers
                for found in one.analyze(text, one.supported_entities, None)
                if found.score >= 0.4
            ]
            for text in texts
        ]

    spans, seconds = run(), []
    for _ in range(3):
        started = time.process_time()
        run()
        seconds.append(time.process_time() - started)
    return {"spans": spans, "seconds": min(seconds)}


def tf_idf(rows):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline

    texts, labels, groups = zip(*rows, strict=True)
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
    )
    return cross_val_predict(model, texts, labels, groups=groups, cv=GroupKFold(5)).tolist()


if __name__ == "__main__":
    json.dump(
        {"presidio": presidio, "tf_idf": tf_idf}[sys.argv[1]](json.load(sys.stdin)), sys.stdout
    )
