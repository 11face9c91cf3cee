use clap::Args;
use serde_json::json;
use watchpot_proto::v1::{WhyRequest, instance_service_client::InstanceServiceClient};

use super::{Global, options::Which};
use crate::{client::call, instances, output};

#[derive(Args)]
pub struct Why {
    task: String,
    #[command(flatten)]
    which: Which,
}

impl Why {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let request = WhyRequest { selection: Some(self.which.of(vec![self.task])) };
        let why = call!(global.client()?, InstanceServiceClient::why, request)?;
        if global.json {
            return Ok(output::line(json!({
                "cause": why.cause().to_string(), "explanation": why.explanation, "fix": output::json_text(&why.fix),
                "position": (why.position > 0).then_some(why.position),
                "instance": why.instance.as_ref().map(instances::json), "root": why.root.as_ref().map(instances::json),
                "holders": why.holders.iter().map(instances::json).collect::<Vec<_>>(),
            }))?);
        }
        output::line(output::tame(&why.explanation))?;
        if !why.fix.is_empty() {
            output::line(format_args!("To move it on: {}", output::tame(&why.fix)))?;
        }
        if why.others_unfinished > 0 {
            let others = output::count(why.others_unfinished, "unfinished instance");
            output::note(format_args!("Other periods have {others}: see `watchpot status --unfinished`."));
        }
        Ok(())
    }
}
