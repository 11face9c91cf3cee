//! A real etcd, API server and controller manager. There is no kubelet, so the test says which pods are ready.

use std::process::Command;

use serde_json::json;
use watchpot_integration_tests::{Finished, Process, free_port};

use super::*;

const DEPLOYMENTS: &str = "apis/apps/v1/namespaces/shop/deployments";
const PODS: &str = "api/v1/namespaces/shop/pods";
const RBAC: &str = "apis/rbac.authorization.k8s.io/v1/namespaces/shop";

struct ControlPlane {
    servers: Vec<Process>,
    folder: Sandbox,
    url: String,
}

impl ControlPlane {
    fn start() -> ControlPlane {
        let (folder, [etcd, peer, api]) = (Sandbox::new(""), [(); 3].map(|()| free_port()));
        let command = |line: String| {
            let mut command = Command::new("sh");
            command.args(["-c", &format!("exec {line}")]).current_dir(folder.path());
            command
        };
        Finished::of(&mut command("openssl genrsa -out accounts.key 2048".into())).success();
        let url = format!("https://127.0.0.1:{api}");
        let tokens = ["admin", "watchpot"].map(|user| format!("{user}-{:x}", fastrand::u128(..)));
        folder.write("tokens.csv", format!("{},admin,1,system:masters\n{},watchpot,2\n", tokens[0], tokens[1]));
        folder.write("admin.header", format!("Authorization: Bearer {}", tokens[0]));
        for (user, token) in ["admin", "watchpot"].into_iter().zip(tokens) {
            let cluster = json!({ "server": url, "certificate-authority": folder.path().join("certs/apiserver.crt") });
            let config = json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "test",
                "clusters": [{ "name": "test", "cluster": cluster }], "users": [{ "name": user, "user": { "token": token } }],
                "contexts": [{ "name": "test", "context": { "cluster": "test", "user": user, "namespace": "shop" } }],
            });
            folder.write(user, config.to_string());
        }
        let servers = [
                format!("etcd --listen-client-urls http://127.0.0.1:{etcd} --advertise-client-urls http://127.0.0.1:{etcd} --listen-peer-urls http://127.0.0.1:{peer}"),
                format!(
                    "kube-apiserver --etcd-servers http://127.0.0.1:{etcd} --bind-address 127.0.0.1 --secure-port {api} --cert-dir certs \
                     --advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file tokens.csv --authorization-mode RBAC \
                     --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer test \
                     --disable-admission-plugins ServiceAccount --service-cluster-ip-range 10.0.0.0/24"
                ),
            ].map(|line| folder.start_command(&mut command(line))).into();
        let mut manager = command("kube-controller-manager --kubeconfig admin --controllers deployment,replicaset --leader-elect=false --secure-port 0".into());
        let mut plane = ControlPlane { servers, folder, url };
        plane.call("POST", "api/v1/namespaces", json!({ "metadata": { "name": "shop" } }));
        plane.servers.push(plane.folder.start_command(&mut manager));
        plane
    }

    fn try_call(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        let kind = format!("Content-Type: application/{}json", if method == "PATCH" { "merge-patch+" } else { "" });
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            "--cacert",
            "certs/apiserver.crt",
            "--header",
            "@admin.header",
        ]);
        curl.args([
            "--header",
            &kind,
            "--request",
            method,
            "--data",
            &body.to_string(),
            &format!("{}/{path}", self.url),
        ]);
        Finished::of(curl.current_dir(self.folder.path())).stdout.parse().ok()
    }

    /// A new server answers 429 until its caches are filled.
    #[track_caller]
    fn call(&self, method: &str, path: &str, body: Value) -> Value {
        until(&format!("{method} {path}"), || self.try_call(method, path, body.clone()))
    }

    fn deploy(&self, name: &str, replicas: u32) {
        let (labels, containers) = (json!({ "app": name }), json!([{ "name": "main", "image": "none" }]));
        let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": containers } });
        let spec = json!({ "replicas": replicas, "selector": { "matchLabels": labels }, "template": template });
        self.call("POST", DEPLOYMENTS, json!({ "metadata": { "name": name }, "spec": spec }));
    }

    /// Waits until a Deployment has this many pods, makes them ready, and returns their names.
    #[track_caller]
    fn await_pods(&self, app: &str, count: usize) -> Vec<String> {
        let list =
            || self.call("GET", &format!("{PODS}?labelSelector=app={app}"), Value::Null)["items"].as_array().cloned();
        let pods = until(&format!("{count} pods of {app}"), || list().filter(|pods| pods.len() == count));
        let names = Vec::from_iter(pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()));
        let ready = json!({ "status": { "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] } });
        names.iter().for_each(|name| _ = self.call("PATCH", &format!("{PODS}/{name}/status"), ready.clone()));
        names
    }
}

/// The Role that the manual gives.
fn role() -> Value {
    let manual = include_str!("../../../../docs/autoscaling.md");
    let rules = manual
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- "))
        .filter(|line| line.starts_with(r#"{"apiGroups""#));
    let rules = Vec::from_iter(rules.map(|rule| rule.split(" #").next().unwrap().parse::<Value>().unwrap()));
    json!({ "metadata": { "name": "watchpot" }, "rules": rules })
}

#[test]
#[ignore = "needs WATCHPOT_TEST_KUBERNETES"]
fn deployments_are_scaled_level_across_zones_and_lose_their_drained_pods_with_the_least_rights() {
    let plane = ControlPlane::start();
    [("web-a", 4), ("web-b", 0), ("workers", 4)].into_iter().for_each(|(name, replicas)| plane.deploy(name, replicas));
    plane.await_pods("web-a", 4);
    let sandbox = Sandbox::new(
        r#"
tasks:
  job: {run: "echo >> began; until test -e go; do sleep 0.02; done", runner: {pod: last}}
groups:
  web: {kubernetes: {namespace: shop, zones: {a: web-a, b: web-b}}, max: 20, interval: 100ms}
  workers: {kubernetes: {deployment: workers}, runners: {slots: 1}, min: 4, max: 4, interval: 100ms}
"#,
    );
    let sandbox = sandbox.with_env([("KUBECONFIG", plane.folder.path().join("watchpot").display().to_string())]);
    let _up = sandbox.up(". --slots 0");
    await_problem(&sandbox, "web", r#"cannot get resource \"deployments\""#);

    // Each rule of the Role is needed: for reading, for scaling, and for choosing the pod.
    let grant = |rules: usize| {
        let rules = &role()["rules"].as_array().unwrap()[..rules].to_vec();
        plane.call("PATCH", &format!("{RBAC}/roles/watchpot"), json!({ "rules": rules }));
    };
    plane.call("POST", &format!("{RBAC}/roles"), json!({ "metadata": { "name": "watchpot" } }));
    let (role, subjects) =
        (json!({ "kind": "Role", "name": "watchpot" }), json!([{ "kind": "User", "name": "watchpot" }]));
    plane.call(
        "POST",
        &format!("{RBAC}/rolebindings"),
        json!({ "metadata": { "name": "watchpot" }, "roleRef": role, "subjects": subjects }),
    );
    grant(1);
    await_problem(&sandbox, "web", r#"cannot patch resource \"deployments/scale\""#);
    grant(2);
    plane.await_pods("web-b", 2);
    plane.await_pods("web-a", 2);
    sandbox.run("scale pin web 8 --for 1h").success();
    ["web-a", "web-b"].into_iter().for_each(|app| _ = plane.await_pods(app, 4));
    await_size(&sandbox, "web", 8);

    let pods = plane.await_pods("workers", 4);
    let agent =
        |(pod, place)| sandbox.agent(&format!("--name {pod} --slots 1 --label group=workers --label pod={place}"));
    let _agents = Vec::from_iter(pods.iter().zip(["first", "second", "third", "last"]).map(agent));
    sandbox.run("run job").success();
    sandbox.await_lines("began", 1);
    await_size(&sandbox, "workers", 4);
    sandbox.run("scale pin workers 1 --for 1h").success();
    await_problem(&sandbox, "workers", r#"cannot patch resource \"pods\""#);
    grant(3);
    assert_eq!(plane.await_pods("workers", 1), pods[3..]);
}
