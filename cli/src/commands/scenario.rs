use clap::Subcommand;
use serde_json::{Value, json};
use watchpot_chassis::random_id;
use watchpot_model::BASE_SCENARIO;
use watchpot_proto::{
    time,
    v1::{self, scenario_service_client::ScenarioServiceClient},
};

use super::{Global, options::moment};
use crate::{
    client::{Client, call, list},
    instances, output,
    table::Table,
};

#[derive(Subcommand)]
pub enum Scenario {
    /// Create a scenario. `set` and `touch` with --scenario then give it overrides
    Create { name: String },
    /// List the scenarios, with their overrides
    List,
    /// Show parameters and outputs side by side
    Compare {
        /// One alone is compared with base [default: all]
        #[arg(value_name = "SCENARIO")]
        scenarios: Vec<String>,
        /// A name or a glob. Repeat it for more [default: the tasks that the scenarios don't share]
        #[arg(long = "task", value_name = "TASK")]
        tasks: Vec<String>,
        /// A month, a date or a time [default: the latest whose slot has passed]
        #[arg(long, value_parser = moment)]
        period: Option<String>,
    },
    /// Delete a scenario with its overrides and results, and stop its tasks
    Delete { name: String },
}

impl Scenario {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, json) = (global.client()?, global.json);
        let confirm = |name: &str, key: &str, verb: &str| {
            output::result(json, json!({ key: name }), format_args!("{verb} the scenario {name}."))
        };
        match self {
            Scenario::Create { name } => {
                let request = v1::CreateScenarioRequest { name, request_id: random_id() };
                call!(client, ScenarioServiceClient::create_scenario, request)?;
                confirm(&request.name, "created", "Created")?;
            }
            Scenario::Delete { name } => {
                let request = v1::DeleteScenarioRequest { name, request_id: random_id() };
                call!(client, ScenarioServiceClient::delete_scenario, request)?;
                confirm(&request.name, "deleted", "Deleted")?;
            }
            Scenario::List => {
                output::listing(json, &list(&client).await?, json_scenario, ["SCENARIO", "TASKS", "OVERRIDES"], row)?
            }
            Scenario::Compare { mut scenarios, tasks, period } => {
                match &scenarios[..] {
                    [] => scenarios = list(&client).await?.into_iter().map(|scenario| scenario.name).collect(),
                    [only] if only != BASE_SCENARIO => scenarios.insert(0, BASE_SCENARIO.to_owned()),
                    _ => {}
                }
                let (period, page_size) = (period.unwrap_or_default(), u32::MAX);
                compare(
                    &client,
                    v1::CompareScenariosRequest { scenarios, tasks, period, page_size, page_token: String::new() },
                    json,
                )
                .await?;
            }
        }
        Ok(())
    }
}

async fn list(client: &Client) -> anyhow::Result<Vec<v1::Scenario>> {
    Ok(list!(client, ScenarioServiceClient::list_scenarios, v1::ListScenariosRequest::default(), scenarios))
}

fn row(scenario: &v1::Scenario) -> [String; 3] {
    let describe = |v1::Override { task, key, value, periods }: &v1::Override| {
        let what = if key.is_empty() { format!("{task} touched") } else { format!("{task} {key}={value}") };
        let bounds = periods.iter().flat_map(|periods| [("from", periods.start), ("to", periods.end)]);
        bounds
            .filter_map(|(word, bound)| Some(format!(" {word} {}", time(bound?))))
            .fold(what, |text, bound| text + &bound)
    };
    let overrides: Vec<String> = scenario.overrides.iter().map(describe).collect();
    [scenario.name.clone(), scenario.own_tasks.to_string(), overrides.join(", ")]
}

fn json_scenario(scenario: &v1::Scenario) -> Value {
    let json_override = |v1::Override { task, key, value, periods }: &v1::Override| {
        let (periods, touched) = (periods.unwrap_or_default(), key.is_empty());
        let (key, value) = ((!touched).then_some(key), (!touched).then_some(value));
        json!({ "task": task, "start": output::json_time(periods.start), "end": output::json_time(periods.end), "key": key, "value": value, "touched": touched })
    };
    let overrides: Vec<Value> = scenario.overrides.iter().map(json_override).collect();
    json!({ "name": scenario.name, "own_tasks": scenario.own_tasks, "overridden_tasks": scenario.overridden_tasks, "overrides": overrides })
}

async fn compare(client: &Client, mut request: v1::CompareScenariosRequest, json: bool) -> anyhow::Result<()> {
    let mut table = Table::new(["TASK", "VALUE"].into_iter().chain(request.scenarios.iter().map(String::as_str)));
    loop {
        let page = call!(client, ScenarioServiceClient::compare_scenarios, request)?;
        if json {
            for v1::Comparison { instances } in &page.comparisons {
                let mut object = output::json_period(&instances[0].task, instances[0].period.map(Into::into));
                object["scenarios"] =
                    request.scenarios.iter().cloned().zip(instances.iter().map(instances::json)).collect();
                output::line(object)?;
            }
        } else if page.comparisons.is_empty() && request.page_token.is_empty() {
            output::line("These scenarios share every task.")?;
        } else {
            table.print(page.comparisons.iter().flat_map(|comparison| side_by_side(&comparison.instances)))?;
        }
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(());
        }
    }
}

/// A row for the state, and one for each parameter and output.
fn side_by_side(instances: &[v1::Instance]) -> Vec<Vec<String>> {
    let outputs =
        |instance: &'_ v1::Instance| instance.result.as_ref().map(|result| result.outputs.clone()).unwrap_or_default();
    let state = |instance: &v1::Instance| match &instance.result {
        _ if instance.state() == v1::State::Idle && !instance.waiting_for.is_empty() => "can't run there".to_owned(),
        Some(result) if result.stale => format!("{} (stale)", instance.state()),
        _ => instance.state().to_string(),
    };
    let mut rows =
        vec![[instances[0].name(), "state".to_owned()].into_iter().chain(instances.iter().map(state)).collect()];
    let params: Vec<_> = instances.iter().map(|instance| instance.params.clone()).collect();
    for (kind, values) in [("param", params), ("output", instances.iter().map(outputs).collect())] {
        for key in values.iter().flat_map(|values| values.keys()).collect::<std::collections::BTreeSet<_>>() {
            let cells = values.iter().map(|values| values.get(key).cloned().unwrap_or_else(|| "-".to_owned()));
            rows.push([String::new(), format!("{kind} {key}")].into_iter().chain(cells).collect());
        }
    }
    rows
}
