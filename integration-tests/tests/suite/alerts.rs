use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use watchpot_integration_tests::{Inbox, Process, Sandbox, until};

use crate::{assert_contains, on_both_stores};

const SHOP: &str = r#"
tasks:
  load: {run: test -e mended, owner: "<!channel> & co"}
  report: {run: "true", after: load}
alerts:
  - {when: failed, webhook_secret: HOOK, signing_secret: KEY, email: ops@example.com}
"#;

pub fn up_with(sandbox: &Sandbox, arguments: &str, secrets: &[(&str, String)]) -> Process {
    let mut command = sandbox.command(&format!("up --listen 127.0.0.1:0 {arguments}"));
    command.envs(secrets.iter().map(|(name, value)| (format!("WATCHPOT_SECRET_{name}"), value))).env("NO_PROXY", "*");
    let mut up = sandbox.start_command(&mut command);
    up.await_log("serving on ");
    up
}

on_both_stores!(an_alert_outlasts_a_crash_and_a_receiver_that_is_down_and_then_clears);
fn an_alert_outlasts_a_crash_and_a_receiver_that_is_down_and_then_clears(store: &str) {
    let (sandbox, hook, mail) = (Sandbox::new(SHOP), Inbox::webhook(), Inbox::mail_server());
    let secrets = [
        ("HOOK", format!("http://{}/private", hook.address)),
        ("KEY", "key".into()),
        ("SMTP_URL", format!("smtp://{}", mail.address)),
    ];
    let start = || up_with(&sandbox, &format!(". --public-url https://pot.example.com {store}"), &secrets);
    let mut up = start();
    hook.set_down(true);
    sandbox.run("run report --wait").failure(1);
    let letter = mail.await_messages(1).remove(0);
    assert_contains(&letter.headers, &["To: ops@example.com", "Subject: [Watchpot default] load failed"]);
    assert_contains(&letter.body, &["exit status 1", "Instances blocked: 1", "https://pot.example.com/tasks/load"]);
    until("the failure to be listed", || {
        sandbox.run("alerts").stderr.contains("HOOK has 1 message waiting: it answered 503").then_some(())
    });
    assert!(!up.log().contains("private"));
    up.kill();

    hook.set_down(false);
    let _up = start();
    assert_eq!(sandbox.run("alerts --json").json_lines()[0]["task"], "load");
    sandbox.write("mended", "");
    sandbox.run("run report --wait").success();
    let posts = hook.await_messages(2);
    let bodies: Vec<Value> = posts.iter().map(|post| post.body.parse().unwrap()).collect();
    assert_eq!(
        Vec::from_iter(bodies.iter().map(|body| (body["alert"].as_u64(), body["status"].as_str()))),
        [(Some(1), Some("firing")), (Some(1), Some("cleared"))]
    );
    assert_eq!((&bodies[0]["owner"], &bodies[0]["blocked"]), (&"<!channel> & co".into(), &1.into()));
    assert_contains(bodies[0]["text"].as_str().unwrap(), &["Owner: &lt;!channel&gt; &amp; co", "watchpot run load"]);
    let digest = Hmac::<sha2::Sha256>::new_from_slice(b"key").unwrap().chain_update(&posts[0].body).finalize();
    assert_contains(&posts[0].headers, &[&format!("watchpot-signature: sha256={}", hex::encode(digest.into_bytes()))]);
}

#[test]
fn a_test_says_which_destinations_work_and_gives_no_secret_away() {
    let (sandbox, mail) = (Sandbox::new(SHOP), Inbox::mail_server());
    let secrets =
        [("HOOK", format!("http://{}/private", mail.address)), ("SMTP_URL", format!("smtp://{}", mail.address))];
    let up = up_with(&sandbox, ".", &secrets);
    assert_contains(&sandbox.run("alerts test").stdout, &["set WATCHPOT_SECRET_KEY", "ops@example.com  sent"]);
    drop(up);
    let _up = up_with(&sandbox, ".", &[secrets[0].clone(), ("KEY", "key".into())]);
    let tested = sandbox.run("alerts test");
    assert!(
        tested.code == Some(1) && tested.stdout.contains("no answer") && !tested.stdout.contains("private"),
        "{tested:?}"
    );
}

#[test]
fn mending_a_rule_drops_what_waited_for_the_mistake_and_tells_the_right_destination_once() {
    let rules = |rules: &str| format!("tasks: {{job: {{run: test -e mended}}}}\nalerts: [{rules}]");
    let (sandbox, hook) = (Sandbox::new(&rules("{webhook_secret: HOKO}")), Inbox::webhook());
    let _up = up_with(&sandbox, ".", &[("HOOK", format!("http://{}", hook.address)), ("KEY", "key".into())]);
    sandbox.run("run job --wait").failure(1);
    until("the typo to show", || sandbox.run("alerts").stderr.contains("no secret HOKO").then_some(()));
    for mended in ["{webhook_secret: HOOK}", "{webhook_secret: HOOK}, {webhook_secret: HOOK, signing_secret: KEY}"] {
        sandbox.write("watchpot.yaml", rules(mended));
        assert_contains(&sandbox.run("apply .").success(), &["~ section alerts"]);
        hook.await_messages(1);
        assert_eq!(sandbox.run("alerts").stderr, "");
    }
    sandbox.write("mended", "");
    sandbox.run("run job --wait").success();
    let cleared = hook.await_messages(2).remove(1);
    assert!(cleared.body.contains("Cleared") && cleared.headers.contains("watchpot-signature"), "{cleared:?}");
}
