use std::io::{self, Write, stdout};

use clap::Args;
use encoding_rs::{Decoder, UTF_8};
use serde_json::json;
use tonic::Status;
use watchpot_proto::v1::{
    GetInstanceRequest, ReadLogRequest, ReadLogResponse, instance_service_client::InstanceServiceClient,
    log_service_client::LogServiceClient,
};

use super::{Global, options::Which};
use crate::{
    client::{Retry, call},
    output,
};

#[derive(Args)]
pub struct Logs {
    task: String,
    #[command(flatten)]
    which: Which,
    /// The attempt's number [default: the latest]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// Keep printing until the attempt ends. If the task is due, first wait for it to start
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, selection) = (global.client()?, self.which.of(vec![self.task]));
        // A broken stream must resume on the same instance, even if a slot has passed since.
        let query = GetInstanceRequest { selection: Some(selection), attempt: 0 };
        let found = call!(client, InstanceServiceClient::get_instance, query)?;
        let selection = found.instance.unwrap_or_default().selection();

        let (attempt, follow) = (self.attempt.unwrap_or(0), self.follow);
        let mut request = ReadLogRequest { selection: Some(selection), attempt, follow, ..Default::default() };
        let mut retry = Retry::default();
        retry.progressed();
        // A part can end in the middle of a character.
        let mut decoder = UTF_8.new_decoder_without_bom_handling();
        loop {
            let reading = async {
                let mut parts = LogServiceClient::new(client.0.clone()).read_log(request.clone()).await?.into_inner();
                while let Some(part) = parts.message().await? {
                    retry.progressed();
                    if global.json {
                        print_json(&mut decoder, &part, false)?;
                    } else {
                        if part.offset > request.offset {
                            output::note(format_args!(
                                "\n[{} were not kept]",
                                output::count(part.offset - request.offset, "byte")
                            ));
                        }
                        stdout().write_all(&part.data).and_then(|()| stdout().flush())?;
                    }
                    (request.attempt, request.offset) = (part.attempt, part.offset + part.data.len() as u64);
                }
                let end = ReadLogResponse { attempt: request.attempt, offset: request.offset, data: Vec::new() };
                anyhow::Ok(print_json(&mut decoder, &end, true)?)
            };
            let Err(error) = reading.await else { return Ok(()) };
            retry.after(error.downcast::<Status>()?).await?;
        }
    }
}

fn print_json(decoder: &mut Decoder, part: &ReadLogResponse, is_last: bool) -> io::Result<()> {
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(part.data.len()).unwrap_or_default());
    _ = decoder.decode_to_string(&part.data, &mut text, is_last);
    if text.is_empty() {
        Ok(())
    } else {
        writeln!(stdout(), "{}", json!({ "attempt": part.attempt, "offset": part.offset, "text": text }))
    }
}
