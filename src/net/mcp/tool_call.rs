//! One tool call, to its final result. A server may run it as a task, which is then polled.

use std::time::Duration;

use anyhow::bail;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResponse, ClientRequest, GetTaskParams, GetTaskRequest,
    ServerResult, TASKS_EXTENSION_ID, Task, TaskPayload,
};
use rmcp::service::{PeerRequestOptions, ServiceError};
use serde_json::json;

use super::Service;

/// The JSON-RPC error for a capability that the client did not declare.
const MISSING_CAPABILITY: i32 = -32021;

/// Calls a tool, and returns its result as JSON.
pub async fn run(service: &Service, params: CallToolRequestParams) -> anyhow::Result<String> {
    let result = match service.call_tool_once(params.clone()).await {
        Ok(CallToolResponse::Complete(result)) => result,
        Ok(CallToolResponse::Task(created)) => return await_task(service, &created.task).await,
        // The server asked for input, so the tool has not run. rmcp repeats the call and handles those requests.
        Ok(_) => service.call_tool(params).await?,
        Err(ServiceError::McpError(error)) if error.code.0 == MISSING_CAPABILITY => {
            match send_with_tasks(service, ClientRequest::CallToolRequest(CallToolRequest::new(params))).await? {
                ServerResult::CreateTaskResult(created) => return await_task(service, &created.task).await,
                ServerResult::CallToolResult(result) => result,
                _ => bail!("it asked for more input"),
            }
        }
        Err(error) => return Err(error.into()),
    };
    Ok(serde_json::to_string(&result)?)
}

async fn await_task(service: &Service, task: &Task) -> anyhow::Result<String> {
    loop {
        tokio::time::sleep(Duration::from_millis(task.poll_interval_ms.unwrap_or(250).max(10))).await;
        let poll = ClientRequest::GetTaskRequest(GetTaskRequest::new(GetTaskParams::new(task.task_id.clone())));
        let ServerResult::GetTaskResult(status) = send_with_tasks(service, poll).await? else {
            bail!("the status of its task cannot be read")
        };
        match status.task.payload {
            TaskPayload::Working => {}
            TaskPayload::Completed { result } => return Ok(serde_json::to_string(&result)?),
            TaskPayload::Failed { error } => bail!("its task failed: {}", json!(error)),
            TaskPayload::Cancelled => bail!("its task was cancelled"),
            _ => bail!("its task asked for more input"),
        }
    }
}

/// Declares the tasks extension for one request. It is not declared for all, since a plain call is quicker.
async fn send_with_tasks(service: &Service, request: ClientRequest) -> anyhow::Result<ServerResult> {
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"extensions": {TASKS_EXTENSION_ID: {}}}});
    let mut options = PeerRequestOptions::no_options();
    options.meta = Some(serde_json::from_value(meta)?);
    Ok(service.send_request_with_option(request, options).await?.await_response().await?)
}
