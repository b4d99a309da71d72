import numpy as np
import pandas as pd
import pytest

from model import C45Classifier, DecisionTreeClassifier, ID3Classifier, RandomForestClassifier, VerbTreeClassifier

CLASSIFIERS = {
    "tree": lambda: DecisionTreeClassifier(max_depth=6, min_samples_split=3),
    "forest": lambda: RandomForestClassifier(8, max_depth=4, random_state=0),
    "id3": lambda: ID3Classifier(bins=3, max_depth=3),
    "c45": lambda: C45Classifier(max_depth=5),
    "verb": lambda: VerbTreeClassifier(),
}


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return CLASSIFIERS[request.param]()


@pytest.fixture
def data():
    """Six columns, which a verb tree reads as two attributes, and labels that every kind can partly learn."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    return X, np.where(X[:, 2] - X[:, 0] + rng.normal(scale=0.5, size=600) > 0, "up", "down")


@pytest.fixture
def weather():
    """Quinlan's table."""

    def column(letters, *words):
        return [next(word for word in words if word[0] == letter) for letter in letters]

    X = pd.DataFrame(
        {
            "outlook": column("SSORRROSSRSOOR", "Sunny", "Overcast", "Rain"),
            "temperature": column("HHHMCCCMCMMMHM", "Hot", "Mild", "Cool"),
            "humidity": column("HHHHNNNHNNNHNH", "High", "Normal"),
            "wind": column("WSWWWSSWWWSSWS", "Weak", "Strong"),
        }
    )
    return X, pd.Series(column("nnyyynynyyyyyn", "no", "yes"))
