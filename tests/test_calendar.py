"""The news calendar's forms, clocks and faults."""

import json
from datetime import datetime

import pytest

from ea.data.calendar import Calendar, load_calendar
from ea.data.calendar_file import events_json, parse_events
from ea.runtime.doctor import examine
from ea.settings import load_settings, settings_from
from mt5bridge.errors import UserError
from mt5bridge.timeframes import DAY
from tests.calendars import KEY, serving


def utc(text):
    return int(datetime.fromisoformat(f"{text}Z").timestamp())


def events(text, zone=None, day_first=None):
    return parse_events(text if isinstance(text, bytes) else text.encode(), zone, day_first)[0]


PAYROLLS = utc("2024-03-08T13:30")
SCRAPED = "DateTime,Currency,Impact,Event\n2024-03-08T14:30:00+01:00,USD,High Impact Expected,Payrolls\n"


@pytest.mark.parametrize(
    "text",
    [
        SCRAPED,
        SCRAPED.encode("utf-16"),
        "My news\r\n\r\n" + SCRAPED.replace(",", ";").replace("\n", "\r\n\r\n").replace("USD", " usd "),
        "Title,Country,Date,Time,Impact,Forecast\nPayrolls,USD,03-08-2024,1:30pm,High,200K\n",
        "Title,Country,Date,Time,Impact\nPayrolls,USD,2024.03.08,13:30,3\n",
        '[{"title": "Payrolls", "country": "USD", "date": "2024-03-08T08:30:00-05:00", "impact": "High"}]',
    ],
)
def test_each_form_gives_the_same_event(text):
    assert events(text) == [(PAYROLLS, PAYROLLS, "USD", 3, "Payrolls")]


def test_times_with_no_offset_are_on_the_named_clock_through_summer_time():
    text = "date,currency,impact\n2024-03-08 08:30,USD,high\n2024-03-12 08:30,USD,high\n"
    assert [event.begins for event in events(text, "America/New_York")] == [PAYROLLS, utc("2024-03-12T12:30")]
    with pytest.raises(UserError, match=r"line 2.*news\.zone"):
        events(text)


def test_an_event_with_no_time_takes_its_whole_day_and_is_written_back_so():
    (feed,) = events("Title,Country,Date,Time,Impact\nG7,All,03-08-2024,All Day,High\n")
    (scraped,) = events("DateTime,Currency,Impact,Event\n2024-03-08T23:59:59+03:30,All,High,G7\n")
    assert (feed.begins, feed.ends) == (utc("2024-03-08T00:00"), utc("2024-03-08T23:59:59"))
    assert (scraped.begins, scraped.ends) == (utc("2024-03-07T20:30"), utc("2024-03-08T20:29:59"))
    assert events(events_json([feed, scraped, *events(SCRAPED)])) == [feed, scraped, *events(SCRAPED)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<html>Too many requests</html>", "no header"),
        ('{"error": 1}', "list of events"),
        ('[{"date": ', "damaged"),
        ("[]", "no event"),
        (SCRAPED.replace("2024-03-08T", "soon "), "line 2: cannot read the time"),
        (SCRAPED.replace("High", "Red"), "line 2: 'Red"),
        (SCRAPED.replace("USD", "America"), "line 2: 'America' is no currency"),
        ("Date,Time,Currency,Impact\n08/03/2024,13:30,USD,High\n", "day or the month first"),
    ],
)
def test_a_fault_is_named(text, words):
    with pytest.raises(UserError, match=words):
        events(text)


@pytest.mark.parametrize(
    ("last", "until"), [("06T13:30", "07T00:00"), ("08T13:30", "10T21:00"), ("10T23:50", "11T00:00")]
)
def test_it_runs_out_with_its_last_day_or_the_weekend_after(last, until):
    calendar = Calendar(tuple(events(f"date,currency,impact\n2024-03-{last}Z,USD,low")))
    assert calendar.until == utc(f"2024-03-{until}")


def test_the_file_is_found_beside_the_settings(tmp_path):
    (tmp_path / "events.csv").write_text(SCRAPED)
    (tmp_path / "config.yaml").write_text("news: {calendar: events.csv}")
    assert load_calendar(load_settings(tmp_path / "config.yaml").changed({"magic": 5})).events[0].begins == PAYROLLS


def test_a_url_is_fetched_and_never_shown():
    with serving(SCRAPED) as server:
        settings = settings_from({"news": {"calendar": server.url}})
        assert len(load_calendar(settings).events) == 1
        shown = [repr(settings), json.dumps(settings.model_dump(mode="json"))]
        for server.status, server.text in ((403, ""), (200, f"no such key: {KEY}")):
            with pytest.raises(UserError) as refusal:
                load_calendar(settings)
            shown.append(str(refusal.value))
    for url in (f"{server.url} with a space", f"gopher:{server.url[5:]}"):
        with pytest.raises(UserError) as refusal:
            load_calendar(settings_from({"news": {"calendar": url}}))
        shown.append(str(refusal.value))
    assert "status 403" in shown[2] and KEY not in "".join(shown)


def test_the_real_calendars(shared):
    week, years = (
        load_calendar(settings_from({"news": {"calendar": shared / "data" / "calendar" / name}}))
        for name in ("weekly_feed.json", "high_impact_2020.csv")
    )
    assert week.undated == 1 and week.until == utc("2022-08-21T21:00")
    assert len(years.events) > 890 and years.until - years.since == 476 * DAY


@pytest.mark.parametrize(("year", "ok"), [("2024", False), ("2124", True)])
def test_the_doctor_objects_to_a_calendar_that_has_run_out(tmp_path, year, ok):
    (tmp_path / "events.csv").write_text(SCRAPED.replace("2024", year))
    settings = settings_from({"state_dir": tmp_path, "news": {"calendar": tmp_path / "events.csv"}})
    assert next(each for each in examine(settings, False) if each.check == "news").ok == ok
