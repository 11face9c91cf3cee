//! What the pages say, and what their forms do.

use watchpot_integration_tests::{Sandbox, until};
use watchpot_proto::v1::{self, State, insight_service_client::InsightServiceClient};

use super::{fetch, post};
use crate::{assert_contains, on_both_stores, scaling::steering::web};

const TASKS: &str = r#"
defaults: {timezone: Europe/Berlin}
tasks:
  hourly: {schedule: "@hourly", owner: Ops, run: 'test $WATCHPOT_PERIOD_START != 2026-03-02T04:00:00Z', deadline: 1h}
  daily: {schedule: "@daily", after: hourly, handler: noop, params: {p: 0}}
  quick: {handler: noop}
  slow: {run: 'until test -e go; do sleep 0.01; done', after: root}
  root: {handler: noop}
  end: {handler: noop, after: [quick, slow], tags: [Finance]}
  "..": {handler: noop}
"#;

fn select(task: &str, period: &str) -> Option<v1::Selection> {
    Some(v1::Selection { tasks: vec![task.into()], period: period.into(), ..Default::default() })
}

fn names(excerpt: Option<v1::Excerpt>) -> Vec<String> {
    excerpt.unwrap().instances.iter().map(v1::Instance::name).collect()
}

on_both_stores!(the_summaries_lead_to_what_is_in_trouble);
#[tokio::main]
async fn the_summaries_lead_to_what_is_in_trouble(store: &str) {
    let sandbox = Sandbox::new(TASKS);
    let _up = sandbox.up(&format!(". {store}"));
    sandbox.run("run daily --from 2026-03-01 --to 2026-03-02 --wait").failure(1);
    sandbox.run("run end").success();
    ["quick", "root"].into_iter().for_each(|task| _ = sandbox.await_state(task, "succeeded"));
    let mut insight = InsightServiceClient::new(sandbox.server());

    let overview = insight.get_overview(v1::GetOverviewRequest {}).await.unwrap().into_inner();
    assert_eq!([names(overview.failed), names(overview.running)], [["hourly 2026-03-02T05:00"], ["slow"]]);
    assert_eq!(overview.tiers[3], v1::TierLoad { waiting: 2, ready: 0, running: 1 });

    let periods = ["2026-02-28", "2026-03-01", "2026-03-02", "2026-03", "2999-01"].map(String::from).to_vec();
    let mut search = async |request| insight.search_tasks(request).await.unwrap().into_inner();
    let found = search(v1::SearchTasksRequest { periods, page_size: 2, ..Default::default() }).await;
    let grid = Vec::from_iter(found.tasks.iter().map(|task| Vec::from_iter(task.states())));
    let row = |trouble| [State::Idle, State::Succeeded, trouble, trouble, State::Unspecified];
    assert_eq!((grid, found.count), (vec![row(State::Failed).into(), row(State::Waiting).into()], 7));
    for (request, expected) in [
        (v1::SearchTasksRequest { text: "LY ops".into(), ..Default::default() }, "hourly"),
        (v1::SearchTasksRequest { text: "fin".into(), ..Default::default() }, "end"),
        (v1::SearchTasksRequest { states: vec![State::Waiting.into()], ..Default::default() }, "daily end"),
        (v1::SearchTasksRequest { parents_of: "end".into(), ..Default::default() }, "quick slow"),
        (v1::SearchTasksRequest { page_token: found.next_page_token, page_size: 1, ..Default::default() }, "quick"),
    ] {
        assert_eq!(
            Vec::from_iter(search(request).await.tasks.into_iter().map(|task| task.latest.unwrap().task)).join(" "),
            expected
        );
    }

    let mut around = async |task, period| {
        insight
            .get_surroundings(v1::GetSurroundingsRequest { selection: select(task, period) })
            .await
            .unwrap()
            .into_inner()
    };
    assert_eq!(names(around("daily", "2026-03-02").await.parents), ["hourly 2026-03-02T05:00"]);
    assert_eq!(names(around("daily", "2026-03-01").await.parents), ["hourly 2026-03-01T23:00"]);
    let hour = around("hourly", "2026-03-02").await;
    assert_eq!((names(hour.children), hour.periods.len()), (vec!["daily 2026-03-02".into()], 40));
    assert!(hour.periods.iter().all(|period| period.attempt.is_some() || period.state() == State::Idle));

    sandbox.write("go", "");
    sandbox.run("wait end").success();
    let timeline = insight
        .get_timeline(v1::GetTimelineRequest { selection: select("end", ""), unfinished: false })
        .await
        .unwrap()
        .into_inner();
    let critical =
        timeline.entries.iter().filter(|entry| entry.critical).map(|entry| entry.instance.as_ref().unwrap().name());
    assert_eq!((Vec::from_iter(critical).join(" "), timeline.count), ("root slow end".into(), 4));
}

#[test]
fn each_button_shows_what_it_would_affect_and_then_does_it() {
    let sandbox = Sandbox::new(TASKS);
    let (_up, token) = (sandbox.up("."), sandbox.token());
    let press = |action: &str, preview: &str, form: &str| {
        assert_contains(&fetch(&sandbox, &token, &format!("/tasks/{action}"), &[]).1, &[preview]);
        let (status, page) = post(&sandbox, &token, &format!("/tasks/{action}"), form);
        assert_eq!(status, 303, "{page}");
    };
    press("daily/pause", "0 instances due", "reason=moving");
    press("daily/run?period=2026-03-29", "24 instances of 2 tasks would run", "");
    assert_eq!(sandbox.status("daily --period 2026-03-29")["paused"], true);
    press("daily/cancel?period=2026-03-29", "1 instance would be cancelled", "");
    sandbox.await_state("daily --period 2026-03-29", "cancelled");
    press("daily/succeed?period=2026-03-29", "1 instance would count", "reason=by+hand");
    assert_contains(&sandbox.status("daily --period 2026-03-29")["note"].to_string(), &["by hand"]);
    press("daily/resume", "0 instances", "");
    press("daily/backfill?from=2026-03-29&to=2026-03-31", "50 instances of 2 tasks", "");
    sandbox.await_state("daily --period 2026-03-31", "succeeded");
    press("hourly/rerun?period=2026-03-31T09:00", "2 instances of 2 tasks", "request_id=once");
    until("the rerun", || (sandbox.status("daily --period 2026-03-31")["attempt"] == 2).then_some(()));
    sandbox.run("wait daily --period 2026-03-31").success();
    // As a second click does.
    press("hourly/rerun?period=2026-03-31T09:00", "2 instances", "request_id=once");
    assert_eq!(sandbox.status("hourly --period 2026-03-31T09:00")["attempt"], 2);
    press("..~/run", "1 instance", "");

    for (path, expected, named) in [
        ("/tasks/dayly", 404, "did you mean"),
        ("/tasks/*", 404, "Not found"),
        ("/tasks/daily?period=soon", 400, "soon"),
        ("/tasks/daily/explode", 404, "no page"),
        ("/tasks?until=soon", 400, "soon"),
        ("/scenarios/none", 404, "no scenario"),
        ("/groups/none", 404, "no group"),
    ] {
        let (status, page) = fetch(&sandbox, &token, path, &[]);
        assert!(status == expected && page.contains(named), "{path}: {status} {page}");
    }
}

#[test]
fn runners_and_groups_are_steered() {
    let (sandbox, farm) = web("max: 50");
    let (_up, _agent, token) = (sandbox.up(". --slots 0"), sandbox.agent("--name one --label v=2"), sandbox.token());
    until("the group", || (fetch(&sandbox, &token, "/groups/web", &[]).0 == 200).then_some(()));
    for (action, form, page, shown) in [
        ("cordon", "name=one", "/runners", "cordoned"),
        ("uncordon", "name=one", "/runners", "active"),
        ("start-canary", "labels=v%3D2&percent=20", "/runners", "20% of the work"),
        ("halt-canary", "", "/runners", "halted"),
        ("promote-canary", "", "/runners", "promoted"),
        (
            "book-event",
            "group=web&name=sale&replicas=30&start=2999-11-11T00:00&end=2999-11-12T00:00",
            "/groups/web",
            "2999-11-12 00:00:00",
        ),
        ("cancel-event", "group=web&name=sale", "/groups/web", "None booked"),
        ("pin", "group=web&replicas=7&for=1h", "/groups", "pinned"),
    ] {
        assert_eq!(post(&sandbox, &token, &format!("/do/{action}"), form).0, 303, "{action}");
        assert_contains(&fetch(&sandbox, &token, page, &[]).1, &[shown]);
    }
    until("the pin", || (farm.count("web", "") == 7).then_some(()));
    assert_contains(&post(&sandbox, &token, "/do/pin", "group=web&replicas=many&for=1h").1, &["whole number"]);
}

#[test]
fn a_form_changes_the_scenario_and_the_periods_that_its_page_shows() {
    let sandbox = Sandbox::new(
        "defaults: {schedule: '@daily', scenarios: true}
tasks: {feed: {source: true}, eat: {after: feed, handler: noop, params: {p: usual}}, rest: {after: eat, handler: noop, scenarios: false}}",
    );
    let (_up, token) = (sandbox.up("."), sandbox.token());
    let page = |path: &str| fetch(&sandbox, &token, path, &[]).1;
    let submit = |action: &str, form: &str| assert_eq!(post(&sandbox, &token, &format!("/do/{action}"), form).0, 303);
    submit("set", "task=eat&key=p&value=later");
    assert_contains(&page("/tasks/eat"), &["value=\"later\"", "Reset", "and later."]);

    for command in [
        "scenario create other",
        "set eat p=once --scenario other --period 2026-03-01",
        "run eat --scenario other --period 2026-03-01",
    ] {
        sandbox.run(command).success();
    }
    assert!(!page("/tasks/eat?scenario=other").contains("Reset"), "that value is base's");
    assert_contains(
        &page("/tasks/eat?scenario=other&period=2026-03-01"),
        &["Reset", "/tasks/feed/touch?period=2026-03-01&amp;scenario=base"],
    );
    assert_contains(&page("/tasks/rest?scenario=other"), &["href=\"/tasks/rest\""]);
    let (from, to) = ("2026-03-01T00:00:00Z", "2026-03-01T23:59:59.999Z");
    assert_contains(&page("/scenarios/other"), &[&format!("value=\"{from}\""), &format!("value=\"{to}\"")]);
    submit("unset", &format!("task=eat&key=p&scenario=other&from={from}&to={to}"));
    assert_contains(&page("/scenarios/other"), &["0 tasks overridden"]);
}

#[test]
fn a_task_whose_parents_fill_more_than_a_usual_message_has_a_page() {
    let names = Vec::from_iter((0..17_000).map(|index| format!("t{index:0>250}")));
    let parents: String = names.iter().map(|name| format!("  {name}:\n")).collect();
    let sandbox = Sandbox::new(&format!("defaults: {{handler: noop}}\ntasks:\n{parents}  end: {{after: {names:?}}}"));
    let _up = sandbox.up(".");
    assert_eq!(fetch(&sandbox, &sandbox.token(), "/tasks/end", &[]).0, 200);
}
