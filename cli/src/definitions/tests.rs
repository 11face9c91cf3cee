use std::{fs, time::Duration};

use tempfile::TempDir;
use watchpot_model::{Action, CatchUp, Definitions, Parent, Reach, Rounding};

use super::*;

const SHOP: &str = r#"# A comment.
defaults:
  timezone: Europe/Berlin
  retries: 2
  catch_up: latest
  env: {REGION: eu}
pools: {warehouse: 4}
tasks:
  orders.extract:
    schedule: "10 * * * *"
    run: |
      ./extract.sh "$WATCHPOT_PERIOD_START"
      echo größe
    secrets: [SHOP_PASSWORD]
    env: {VERSION: 1.10}
  partner.file: {source: true, schedule: "@daily"}
  orders.daily:
    schedule: 0 2 * * *
    period: day
    after: [orders.extract, {task: partner.file, last: 7, allow_failure: true}]
    run: [python, daily.py, 007]
    pool: warehouse
    core: true
    deadline: 4h
    retries:
  forecast:
    after: orders.daily
    params: {growth: "0.05"}
    handler: forecast
alerts:
  - {when: [failed, late], tasks: "orders.*", webhook_secret: SLACK_URL}
groups: {}
"#;

fn load_files(files: &[(&str, &[u8])]) -> Result<Definitions, String> {
    let folder = TempDir::new().unwrap();
    for (name, contents) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    let prefix = format!("{}/", folder.path().display());
    load(folder.path()).map(|project| project.graph.into_definitions()).map_err(|error| error.0.replace(&prefix, ""))
}

fn load_text(text: &str) -> Result<Definitions, String> {
    load_files(&[("watchpot.yaml", text.as_bytes())])
}

fn map(entries: &[(&str, &str)]) -> std::collections::BTreeMap<String, String> {
    entries.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

#[test]
fn keys_and_defaults_are_read() {
    let Definitions { tasks, pools, .. } = load_text(SHOP).unwrap();
    let [extract, file, daily, forecast] = &tasks[..] else { panic!("{tasks:?}") };
    assert_eq!(pools, [("warehouse".to_owned(), 4)].into());
    assert_eq!(
        (extract.retries, extract.catch_up, &extract.env),
        (2, CatchUp::Latest, &map(&[("REGION", "eu"), ("VERSION", "1.10")]))
    );
    assert!(file.is_source());
    assert_eq!(daily.action, Some(Action::Argv(["python", "daily.py", "007"].map(String::from).into())));
    assert_eq!(
        daily.after[1],
        Parent { task: "partner.file".into(), reach: Reach { last: Some(7), lag: 0, allow_failure: true } }
    );
    assert_eq!(
        (daily.retries, daily.period, daily.deadline),
        (0, Some(Rounding::Day), Some(Duration::from_secs(4 * 3600)))
    );
    assert_eq!((forecast.handler(), forecast.catch_up), (Some("forecast"), CatchUp::All));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let utf16: Vec<u8> = format!("\u{feff}{SHOP}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cased = SHOP
        .replace("core: true", "core: YES")
        .replace("latest", "Latest")
        .replace("4h", "4 Hours")
        .replace("retries: 2", "retries: '2.0'");
    for variant in [
        SHOP.replace('\n', "\r\n"),
        format!("\u{feff}{SHOP}"),
        format!("\n\n---\n{SHOP}\n\n...\n"),
        SHOP.trim_end().into(),
        cased,
    ]
    .map(String::into_bytes)
    .into_iter()
    .chain([utf16])
    {
        assert_eq!(load_files(&[("watchpot.yaml", &variant)]), load_text(SHOP));
    }
    assert_eq!(
        load_files(&[("watchpot.yaml", b"tasks:\n  caf\xe9: {}")]).unwrap_err(),
        "watchpot.yaml:2: this is not UTF-8; save the file in that encoding"
    );
}

#[test]
fn unquoted_scalars_keep_their_spelling() {
    let spellings = [
        "1.1",
        "1.10",
        "no",
        "2024",
        "true",
        "True",
        "0x1F",
        "31",
        "1e3",
        "1_000",
        ".inf",
        "null",
        "2026-03-01",
        "-0",
        "数据",
        "हिन्दी",
    ];
    let task = |name: &str| {
        format!(
            "  {name}: {{run: {name}, env: {{{name}: &a {name}, ALIAS: *a}}}}\n  after.{name}:\n    run: x\n    after: [{name}]\n"
        )
    };
    let tasks =
        load_text(&format!("defaults: {{run: unset}}\ntasks:\n{}", spellings.map(task).concat())).unwrap().tasks;
    for (spelling, pair) in spellings.into_iter().zip(tasks.chunks(2)) {
        // A null where a key may be left out does leave it out.
        let script = if spelling == "null" { "unset" } else { spelling };
        assert_eq!((&*pair[0].name, &pair[0].action), (spelling, &Some(Action::Script(script.to_owned()))));
        assert_eq!(
            (&pair[0].env, &*pair[1].after[0].task),
            (&map(&[(spelling, spelling), ("ALIAS", spelling)]), spelling)
        );
    }
}

#[test]
fn anchors_merge_by_the_thousand_and_a_bomb_is_refused() {
    let tasks: String = (0..20_000).map(|index| format!("  t{index}: {{<<: *common, retries: 1}}\n")).collect();
    let tasks = load_text(&format!("x-common: &common {{run: 1.10, retries: 5}}\ntasks:\n{tasks}")).unwrap().tasks;
    assert!(tasks.iter().all(|task| task.retries == 1 && task.action == Some(Action::Script("1.10".to_owned()))));

    let bomb: String =
        (1..12).map(|level| format!("x-{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(10))).collect();
    let deep: String = (1..5000).map(|level| format!("x-{level}: &a{level} [*a{}]\n", level - 1)).collect();
    for aliases in [bomb, deep] {
        assert!(load_text(&format!("x-0: &a0 [x]\n{aliases}")).unwrap_err().contains("the aliases repeat too much"));
    }
    assert!(load_text(&format!("x-0: {}", "[{a: ".repeat(100_000))).is_err());
}

#[test]
fn standard_tags_are_read_as_tools_write_them_and_a_quoted_merge_is_a_key() {
    let tagged = "x-a: &a {run: !!str null}\ntasks: {t: {!!merge <<: *a, schedule: !!null , owner: !!null null, runner: {'<<': x}}}";
    let task = &load_text(tagged).unwrap().tasks[0];
    assert_eq!((&task.action, &task.schedule, &task.owner), (&Some(Action::Script("null".to_owned())), &None, &None));
    assert_eq!(task.runner, map(&[("<<", "x")]));
}

#[test]
fn own_keys_go_before_merged_ones_and_earlier_merges_before_later() {
    let text =
        "x-a: &a {A: a, B: a}\nx-b: &b {B: b, C: b, <<: {D: b}}\ntasks: {t: {run: x, env: {<<: [*a, *b], A: own}}}";
    assert_eq!(load_text(text).unwrap().tasks[0].env, map(&[("A", "own"), ("B", "a"), ("C", "b"), ("D", "b")]));
}

#[test]
fn a_folder_is_its_files_each_with_its_own_defaults_and_folder() {
    let files: [(&str, &[u8]); 5] = [
        ("watchpot.yaml", b"defaults: {retries: 3}\ntasks: {top: {run: x, after: deep}}"),
        ("a/b/jobs.watchpot.yaml", b"{\"tasks\": {\"deep\": {\"run\": \"x\", \"schedule\": null}}}"),
        ("empty.watchpot.yml", b"# nothing yet\n"),
        (".git/copy.watchpot.yaml", b"tasks: {top: {run: x}}"),
        ("other.yaml", b"not: ours"),
    ];
    let tasks = load_files(&files).unwrap().tasks;
    let summary: Vec<_> = tasks.iter().map(|task| (&*task.name, task.retries, task.dir.as_deref())).collect();
    assert_eq!(summary, [("top", 3, None), ("deep", 0, Some("a/b"))]);
    let twice = load_files(&[files[0], files[1], ("z/more.watchpot.yaml", files[3].1)]).unwrap_err();
    assert!(twice.starts_with("z/more.watchpot.yaml:1:9: duplicate task: `top`"), "{twice}");
}

#[test]
fn each_mistake_names_its_place_and_its_cause() {
    let mistakes = [
        ("task: {}", "1:1: unknown key `task`; did you mean `tasks`?"),
        ("alerts: [{when: faild, email: a@b.c}]", "1:17: unknown trouble `faild`; did you mean `failed`?"),
        ("alerts: [{when: late}]", "1:10: an alert needs `webhook_secret` or `email`"),
        ("alerts: [{email: [a@b.c, nobody]}]", "1:26: `nobody` is not an e-mail address"),
        ("alerts: [{webhook_secret: 'https://x'}]", "1:27: `webhook_secret` is the name of a secret"),
        ("alerts: [{tasks: 'b*', email: a@b.c}]\ntasks: {a: {run: x}}", "1:18: no task matches `b*`"),
        ("zombies: [{when: [], action: pause}]", "1:18: this list is empty"),
        ("zombies: [{when: empty, action: succeed}]", "1:33: only a task that is failing or stuck"),
        ("tasks: [a]", "1:8: expected a map"),
        ("tasks:\n  a: {run: x, retires: 1}", "2:15: unknown key `retires`; did you mean `retries`?"),
        ("tasks:\n  a: {run: x, run: y}", "2:15: duplicate key `run`"),
        ("tasks:\n  a: {run: x}\n  a: {run: y}", "3:3: duplicate task"),
        ("tasks:\n  a b: {run: x}", "2:3: the name \"a b\" contains ' '"),
        ("tasks:\n  a:", "2:3: `a` needs one of `run`, `handler` and `source`"),
        ("tasks:\n  a: {run: x, handler: y}", "2:24: a task has only one of"),
        ("tasks:\n  a: {run: []}", "2:12: `run` names no program"),
        ("tasks:\n  a: {run: x, retries: -1}", "2:24: `-1` is not a whole number"),
        ("tasks:\n  a: {run: x, timeout: 30}", "2:24: `30` is not a duration"),
        ("tasks:\n  a: {run: x, schedule: 0 25 * * *}", "2:25: `0 25 * * *` is not cron"),
        ("tasks:\n  a:\n    schedule: */5 * * * *", "3:15: a value that starts with `*` needs quotes"),
        ("tasks:\n  a:\n    run: ! grep -q x y", "3:10: a value that starts with `!` needs quotes"),
        ("tasks: {}\n---\ntasks: {a: {run: x}}", "3:1: a file holds one document"),
        ("x-a: &a [*a]", "1:10: an alias can't stand inside what it names"),
        ("tasks:\n  a: {<<: text}", "2:11: expected a map"),
        ("tasks:\n  a:\n    schedule: @daily", "3:15: a value that starts with `@` needs quotes"),
        (
            "tasks:\n  a:\n    run: echo note: done",
            "3:19: check the indentation, and put quotes around text that contains `: `",
        ),
        ("tasks:\n  a:\n    run:\u{a0}x\n    retries: 1", "4:12: line 3 has a no-break space"),
        (
            "defaults: {timezone: Europe/Berln}\ntasks: {a: {run: x}}",
            "1:22: unknown time zone `Europe/Berln`; did you mean `Europe/Berlin`?",
        ),
        ("tasks:\n  a: {run: x, schedule: '@daily', start: 01/02/2026}", "2:42: `01/02/2026` is ambiguous"),
        ("tasks:\n  a: {run: x, after_previous: true}", "2:31: `after_previous` needs a `schedule`"),
        ("pools: {big: 1}\ntasks:\n  a: {run: x, pool: bog}", "3:21: `pools` has no `bog`; did you mean `big`?"),
        ("tasks:\n  a: {run: x, dir: ../up}", "2:20: `dir` must be a relative path"),
        ("tasks:\n  a: {run: x, params: {k: 1, K: 2}}", "2:24: two parameters would both become WATCHPOT_PARAM_K"),
        ("tasks:\n  a: {run: x}\n  b: {run: x, after: [a, {task: A}]}", "3:33: unknown parent `A`; did you mean `a`?"),
        ("tasks:\n  a: {run: x}\n  b: {run: x, after: {task: a, lag: 1}}", "3:29: `last` and `lag` count periods"),
        (
            "defaults: {run: x}\ntasks:\n  a: {after: c}\n  b: {after: a}\n  c: {after: b}",
            "3:14: cycle: these tasks wait for each other: a -> c -> b -> a",
        ),
        (
            "defaults: {run: x, schedule: '@daily'}\ntasks:\n  a: {after: {task: c, lag: 1}}\n  b: {after: a, schedule: null}\n  c: {after: b}",
            "4:14: cycle: `b` needs a `schedule` to be part of this: b -> a -> c -> b",
        ),
    ];
    for (text, expected) in mistakes {
        let error = load_text(text).unwrap_err();
        assert!(error.starts_with(&format!("watchpot.yaml:{expected}")), "{text}\n{error}");
    }
}

#[test]
fn groups_are_read_and_cross_the_wire_whole() {
    let text = r#"
groups:
  workers: {runners: {slots: 4, labels: {gpu: no}}, processes:, max: 40}
  checkout:
    kubernetes: {namespace: shop, zones: {a: checkout-a, b: checkout-b}}
    max: 200
    mode: Approve
    thresholds: {cpu: 70%, response_time: 250ms}
    services: {pay: {success_rate: 0.999}}
    windows: [{schedule: "0 9 * * 1-5", for: 2h, min: 20}]
    prometheus: {url: "http://prometheus:9090", cpu: busy}
"#;
    let groups = load_text(text).unwrap().groups;
    let [workers, checkout] = &groups[..] else { panic!("{groups:?}") };
    assert_eq!((workers.min(), &workers.runners.as_ref().unwrap().labels), (0, &map(&[("gpu", "no")])));
    assert_eq!((checkout.min(), checkout.zones()), (1, vec!["a", "b"]));
    assert_eq!(checkout.thresholds, [("cpu".to_owned(), 0.7), ("response_time".to_owned(), 0.25)].into());
    for group in groups {
        assert_eq!(group, watchpot_proto::v1::Group::from(group.clone()).into());
    }
}

#[test]
fn a_mistake_in_a_group_is_named_at_its_line() {
    for (keys, message) in [
        ("min: 9", "`min` is above `max`"),
        ("min: 0", "no load to wake it"),
        ("thresholds: {cpu: 70}", "write 70% as 0.7"),
        ("strategies: [forcast]", "forecast"),
        ("webhook: {secret: A, signing_secret: B}", "only one of"),
        ("windows: [{schedule: '@daily', for: 1h, min: 6}]", "above the group's `max`"),
        ("prometheus: {url: 'http://me:pw@host', cpu: x}", "`token_secret`"),
    ] {
        let error = load_text(&format!("groups:\n  web:\n    kubernetes: {{deployment: web}}\n    max: 5\n    {keys}"))
            .unwrap_err();
        assert!(error.starts_with("watchpot.yaml:5:") && error.contains(message), "{error}");
    }
}
