"""Holding Dagster's event log open changes nothing but the time that a run takes."""

import dagster as dg
import sqlalchemy

from glassmind_platform.definitions.connections import kept_open
from glassmind_platform.definitions.instance import open_instance


@dg.asset
def one():
    return dg.MaterializeResult()


def events_and_connections(lab):
    opened = []

    def count(*_):
        opened.append(1)

    with open_instance(lab.workspace()) as instance, kept_open(instance):
        sqlalchemy.event.listen(sqlalchemy.Pool, "connect", count)
        run_id = dg.materialize([one], instance=instance).run_id
        sqlalchemy.event.remove(sqlalchemy.Pool, "connect", count)
    with open_instance(lab.workspace()) as instance:
        assert instance.get_latest_materialization_event(one.key).run_id == run_id
        return [each.dagster_event_type for each in instance.all_logs(run_id)], len(opened)


def test_a_release_that_is_not_known_is_left_alone_and_logs_the_same(lab, monkeypatch):
    monkeypatch.setattr(dg, "__version__", "2.0.0")
    events, its_own = events_and_connections(lab)
    monkeypatch.setattr(dg, "__version__", "1.13.0")
    same_events, ours = events_and_connections(lab)
    assert same_events == events
    assert ours < its_own - len(events) / 2, "by itself, Dagster connects once or more for each event"
