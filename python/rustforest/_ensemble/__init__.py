"""Parts that forests, bagging and AdaBoost share: members, bootstraps and out-of-bag results."""
