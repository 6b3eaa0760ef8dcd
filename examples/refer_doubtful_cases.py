"""Classify tumours, and pass the doubtful ones to a person.

The table is the Wisconsin diagnostic set (Wolberg, Street and Mangasarian), from scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import dubito

table = load_breast_cancer(as_frame=True)
diagnosis = table.target_names[table.target]
X_train, X_new, y_train, y_new = train_test_split(table.data, diagnosis, random_state=0)

model = dubito.BNNClassifier(effort="quick", random_state=0).fit(X_train, y_train)
wrong = model.predict(X_new) != y_new
doubtful = model.predict_proba(X_new).max(axis=1) < 0.95

print(f"Deciding all {len(y_new)} cases makes {wrong.sum()} errors.")
print(f"Referring the {doubtful.sum()} doubtful ones leaves {np.sum(wrong & ~doubtful)}.")
