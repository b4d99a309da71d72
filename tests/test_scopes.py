from ea.settings import Scope, Settings, sections


def test_each_top_level_setting_declares_one_scope():
    declared = [name for scope in Scope for name in sections(scope)]
    assert sorted(declared) == sorted(Settings.model_fields)


def test_nothing_private_is_among_what_a_backtest_reads():
    assert {"features", "label", "risk"} <= sections(Scope.BACKTEST)
    assert not {"alerts", "terminal", "state_dir"} & sections(Scope.BACKTEST)
