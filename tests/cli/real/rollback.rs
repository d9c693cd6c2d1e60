//! Our own MCP client and the tap's own reads, against the official Python SDK.

use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::support::{Guard, assert_mentions, wait_until};

#[test]
#[ignore = "needs the Python SDK"]
fn a_server_that_redirects_and_checks_param_headers_is_stashed_and_rolled_back() {
    let sandbox = super::sandbox();
    sandbox.write("work/catalog.py", include_str!("catalog.py"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _server = Guard::spawn(&mut sandbox.program(&["python3", "catalog.py", &address.port().to_string()]));
    wait_until("the server to listen", || TcpStream::connect(address).is_ok());
    let url = format!("http://{address}/mcp");
    let stash = "{ write = 'put', read = 'get', key = ['region', 'sku'] }";
    sandbox.config(&format!("[servers.crm]\nurl = '{url}'\nstashes = [{stash}]"));
    let proxy = sandbox.proxy(&url, &[]);
    let call = |tool: &str, params: &[&str]| {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
        let mut arguments = json!({"region": "é", "sku": 7});
        if tool == "put" {
            arguments["text"] = "new".into();
        }
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments, "_meta": meta}});
        let headers = ["MCP-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", &format!("Mcp-Name: {tool}")];
        String::from_utf8(proxy.ask(&[&headers, params].concat(), &request.to_string()).body).unwrap()
    };
    let get = || call("get", &["Mcp-Param-Read-Region: =?base64?w6k=?=", "Mcp-Param-Sku: 7"]);

    assert_mentions(&call("get", &[]), &["-32020"]);
    assert_mentions(&call("put", &["Mcp-Param-Region: =?base64?w6k=?="]), &["done"]);
    assert_mentions(&get(), &["new"]);
    sandbox.run(&["hold", "job", "--yes"]).success();
    assert_mentions(&sandbox.run(&["rollback", "job", "--yes"]).success().stdout, &["1 write restored"]);
    sandbox.run(&["release", "job", "--yes"]).success();
    assert_mentions(&get(), &["old"]);
    assert_mentions(&sandbox.run(&["preflight"]).success().stdout, &["2 tools"]);
}
