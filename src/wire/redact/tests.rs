use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

/// Each case is a text whose secrets stand between `«` and `»`, and a similar text that must stay as it is.
/// Both are also checked inside JSON strings, and masked twice, as a long excerpt is.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let mut failures = Vec::new();
    for marked in cases.iter().flat_map(|(secret, healthy)| [secret, healthy]) {
        let mut raw = marked.replace(['«', '»'], "");
        let parts = marked.split(['«', '»']).enumerate();
        let mut wanted: String = parts.map(|(index, part)| if index % 2 == 1 { MASK } else { part }).collect();
        for _ in 0..3 {
            if let Some(masked) = [redact(&raw), redact(&wanted)].iter().find(|masked| **masked != wanted) {
                failures.push(format!("   {raw}\n-> {masked}"));
                break;
            }
            [raw, wanted] = [raw, wanted].map(|text| json!({"text": text, "n": 1}).to_string());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn labels() {
    check(&[
        (r#"{"api_key":"«a\"b»","n":1}"#, r#"{"max_tokens":5,"key":"home","nextPageToken":"p2","auth":null}"#),
        (r#"{"password_confirmation":"«x»"}"#, r#"{"password_policy":"strict","passwordless":"yes"}"#),
        (r#"{"newPassword2":"«x»","Password for admin":"«y»"}"#, r#"{"secretName":"db","token_type":"mac"}"#),
        ("SECRET_KEY_BASE=«x» API_KEY_BILLING=«y»", "DB_PASSWORD_FILE=/run/db TOKEN_LIMIT=5 MAX_TOKENS=5"),
        ("STRIPE_KEY=«x» DB_PASS=«y» SSHPASS=«z»", "bypass=1 monkey=2 spin=3"),
        (r#"{"user":"a","pass":"«x»","pin":"«1»"}"#, r#"{"pass":12,"fail":0,"sort_key":"a"}"#),
        ("user: a\npass: «x»", "PASS: test_one"),
        ("client-key-data: «x»", "secrets.json:12: ok"),
    ]);
}

#[test]
fn assignments() {
    check(&[
        ("https://h.test/x?key=«abc»&page=2", "https://h.test/x?keyword=abc"),
        ("user[password]=«x»&a=1 user%5Bpassword%5D=«y»&b=2", "user[name]=x"),
        ("next=a%3Ftoken%3D«x»&b=1", "next=a%3Fpage%3D2"),
        ("PASSWORD=«a&b;c,d'e» run", "auth::login(user)"),
        ("Authorization: «Basic dXNlcg==»\nHost: h", "authorization failed"),
        ("curl -H 'Cookie: «a=1; b=2»' h.test", "input('Password: ') and 'more'"),
        ("{'secret': '«x»', :password => '«y»'}", "if password == other"),
        (r#"os.environ["API_KEY"] = "«x»""#, r#"os.environ["HOME"] = "x""#),
        (r#"password: str = "«x»"; token := `«y»`"#, "password: null"),
        ("password = \"\"\"«a\nb»\"\"\"", "password = \"\""),
        ("Your API key: «x»", "Sort key: name"),
        (r#"{"url":"redis:\/\/:«x»@db"}"#, r#"{"url":"redis:\/\/db"}"#),
        ("**Password:** «x»", "**Password** rules"),
        ("[db]\npassword = «two words»\nport = 1", "[db]\nuser = two words"),
        ("password: |\n  «one\n\n  two»\nport: 1", "password:\nport: 1"),
        ("- token: >-\n    «one»\n  port: 1", "if not token:\n    return"),
        ("passwords:\n«- one\n- two»\nport: 1", "ports:\n- one"),
        ("Server=h;Password=«a b»;Port=1", "Server=h;User Id=a b;Port=1"),
        ("Driver=x;PWD=«{a;b}»;Port=1", "Driver={a;b}"),
        (r#"a 5" disk, token="«x»""#, r#"a 5" disk, size="x""#),
        (r#"ord\":1,\"password\":\"«x»\"}"#, r#"ord\":1,\"user\":\"x\"}"#),
        (r"b'A=1\nTOKEN=«x»\nB=2'", r"C:\new\token\a"),
        (r#"{"a":"\u003cpassword\u003e«x»\u003c/password\u003e"}"#, r#"{"a":"\u003cuser\u003ex"}"#),
    ]);
}

#[test]
fn sentences_and_settings() {
    check(&[
        ("the password is «hunter2» now", "the password is wrong, so reset your password today"),
        ("with password '«x»'", "Unexpected token '<', and secret \"db\" not found"),
        ("sent Bearer «abc.123» twice", "the bearer token expired"),
        ("ENV DB_PASSWORD «plain»", "set password rules"),
        ("machine h login a password «plain»", "login with password reset"),
        ("requirepass «plain»", "Fix the auth oauth2 flow"),
    ]);
}

#[test]
fn markup_and_forms() {
    check(&[
        ("<a><password>«x y»</password><b>1</b></a>", "usage: login <password> <host>"),
        (r#"<w:Password Type="t">«x»</w:Password>"#, "<password/><user>a</user>"),
        ("<secret>«<![CDATA[a<b]]>»</secret>", "http://a:<password>"),
        ("<key>Password</key>\n<string>«x»</string>", "<key>User</key>\n<string>x</string>"),
        (r#"<add value="«x»" key="ApiKey"/><add key="a" value="b"/>"#, r#"<add key="Port" value="1"/>"#),
        (r#"<input type="password" value="«x»"><input value="a">"#, r#"<input type="password"><p>Hello</p>"#),
        (r#"<entry key="db.password">«x»</entry>"#, r#"<entry key="db.user">x</entry>"#),
        ("<p><value>«x»</value><name>db.password</name></p>", "<p><name>token</name></p><p><value>1</value></p>"),
        (
            "--b\r\nContent-Disposition: form-data; name=\"password\"\r\n\r\n«x y»\r\n--b--",
            "--b\r\nContent-Disposition: form-data; name=\"user\"\r\n\r\nx\r\n--b--",
        ),
        ("page.fill('#password', '«x»')", "page.fill('#user', 'x')"),
        ("getByRole('textbox', { name: 'Password' }).fill('«x»')", "getByLabel('Password').click()"),
        (r#"user.setPassword("«x»")"#, r#"getPassword("prompt")"#),
        ("- textbox \"Password\" [ref=e5]: «x y»\n- button", "- textbox \"Password\" [ref=e5]\n- button"),
        (r#"[["Accept","a"],["Cookie","«x»"]]"#, r#"{"required":["password","email"]}"#),
    ]);
}

#[test]
fn records() {
    check(&[
        (r#"{"name":"API_KEY", "value":"«x»"}"#, r#"{"name":"colour","value":"red"}"#),
        (r#"{"data":[{"value":"«x»","n":{},"key":"token"}]}"#, r#"[{"name":"token"},{"value":"red"}]"#),
        ("[{'Value': '«x»', 'Name': '/prod/db/password'}]", "[{'Value': 'x', 'Name': '/prod/db/user'}]"),
        (r#"{"element":"Password input field","ref":"e5","text":"«x»"}"#, r#"{"name":"Password rules","text":"x"}"#),
        (r#"{"selector":"input[type=\"password\"]","value":"«x»"}"#, r#"{"type":"token","text":"x"}"#),
        (
            "env:\n- name: DB_PASSWORD\n  value: «x y»\n- name: PORT\n  value: \"1\"\n- value: '«z»'\n  name: TOKEN",
            "env:\n- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db\n- value: a\n  name: B",
        ),
        ("- name: TLS_KEY\n  value: |\n    «a\n    b»\n- name: A", "- name: TEXT\n  value: |\n    a"),
        ("data:\n  «a: eA==»\nkind: Secret", "data:\n  a: b\nkind: ConfigMap\n---\nkind: Secret"),
        ("ParameterKey=DbPassword,ParameterValue=«x» ParameterKey=A,ParameterValue=b", "name=a&value=b"),
        (r#"{"value":"«x»","about":"--key","name":"TOKEN"}"#, r#"{"value":"x","about":"--key","token_type":"a"}"#),
        ("ssm put-parameter --name /db/password --value «x»", "ssm put-parameter --name /db/user --value x"),
    ]);
}

#[test]
fn sql() {
    check(&[
        ("CREATE USER a IDENTIFIED BY '«it''s»';", "a row is identified by its key"),
        ("alter user a identified with caching_sha2_password by '«x»'", "IDENTIFIED WITH auth_socket"),
        ("CREATE USER a IDENTIFIED BY «x»;", "IDENTIFIED BY RANDOM PASSWORD"),
        ("ALTER ROLE a WITH ENCRYPTED PASSWORD '«x»'", "SELECT password FROM users"),
        ("SET PASSWORD FOR 'a'@'h' = '«x»'", "the password for a user = 'unknown'"),
        ("UPDATE u SET password_hash = '«x»' WHERE id = 1", "ALTER USER a PASSWORD EXPIRE"),
        (
            "INSERT INTO u (a, password, b) VALUES (f(1, 2), '«x»', 'b'), ('c,d', crypt('«y»'), 3);",
            "INSERT INTO u (a, password) VALUES ('a', $2)",
        ),
    ]);
}

const COMMANDS: &[(&str, &str)] = &[
    ("mysql -u root -p«x» shop", "mysql -u root -p shop"),
    ("docker exec db /usr/bin/mysqldump -p«x»", "find /var/lib/mysql -print"),
    ("sshpass -p «x» ssh -p 22 h", "ssh mongo -p 22"),
    ("docker login -u a -p «x»", "docker run --name mongo -p 80:80 mongo"),
    ("7z x -p«x» a.7z", "cp -pr a b"),
    ("mongosh -u a -p «x»", "mkdir -p dir"),
    ("redis-cli -p 6379 -a «x» ping", "ls -a dir"),
    ("curl -su a:«x» h.test --user b:«y»", "sort -u a:b"),
    ("sqlcmd -U a -P «x»", "claude --agent login -p task"),
    ("smbclient -U a%«x» //h/s", "curl -u a h.test"),
    ("ldapsearch -w «x»", "grep -w word"),
    ("openssl enc -k «x»", "openssl req -keyout a.pem"),
    ("agent --api-key «x» --password=«y» task", "agent --auth --dry --password-file a --no-password host"),
    ("keytool -storepass «x» -list", "agent --max-tokens 5 --token-budget 9"),
    ("htpasswd -bc users a «x»", "htpasswd -c users a"),
    ("htpasswd -nbB -C 10 a «x»", "htpasswd -D users a"),
    ("mysqladmin -u root password «x»", "mysqladmin -u root status"),
    ("rabbitmqctl add_user a «x»", "rabbitmqctl delete_user a"),
    ("redis-cli -h db AUTH «x»", "redis-cli GET a"),
    ("wpa_passphrase office «x»", "wpa_passphrase office"),
    ("sqlplus -s a/«x» @jobs/run.sql", "sqlplus /nolog @jobs/run.sql"),
    ("gh secret set DEPLOY --body «x»", "gh issue create --title secret --body text"),
    ("put --name db-password --value «x»", "put --name db-user --value x"),
];

#[test]
fn commands_as_text_lists_and_words() {
    check(COMMANDS);
    let as_list = |command: &str| json!(Vec::from_iter(command.split(' '))).to_string();
    for (secret, healthy) in COMMANDS {
        check(&[(&as_list(secret), &as_list(healthy))]);
        for marked in [secret, healthy] {
            let raw = Vec::from_iter(marked.split(' ').map(|word| word.replace(['«', '»'], "")));
            let wanted = marked.replace("«x»", MASK).replace("«y»", MASK);
            assert_eq!(redact_command(&raw).join(" "), wanted);
        }
    }
    check(&[
        ("mysql \\\n  -p'«a b»' shop", "mysql shop; mkdir -pv a\ncp -pr a b"),
        ("mysql -p«mysecret»", "mysql --ask-password shop"),
        ("ssh h 'mysql -p«x»' && ls", "curl h.test | sort -u a:b"),
        (r#"curl -u "a:«b c»" h.test"#, "curl isn't there"),
        (r#"{"command":"mysql","args":["-p«x»"]}"#, r#"{"a":"mysql","b":["-print"],"flag":"--token","c":1}"#),
        (r#"{"args":["-p«x»"],"command":"mysql"}"#, r#"{"args":["-pv"],"command":"mkdir"}"#),
        ("command:\n  - redis-cli\n  - -a\n  - «x»\nport: 1", "command:\n  - ls\n  - -a\n  - x"),
        (r#"["DB_PASSWORD=«a b»","A=1"]"#, r#"["sh","-c","A=1 run"]"#),
    ]);
    assert_eq!(redact_command(&["--password=a b".into()]), ["--password=[redacted]"]);
}

#[test]
fn operands_and_pipes() {
    check(&[
        ("vault login «s.a1b2»", "vault login failed for a"),
        ("ngrok config add-authtoken «2abc»", "the ngrok authtoken is missing"),
        ("echo «x» | docker login -u a --password-stdin", "echo $TOKEN | docker login -u a --password-stdin"),
        ("ls && echo '«a b»' | sudo -S ls", "echo text | sudo tee file"),
        (r#"printf %s "«a:x»"|chpasswd"#, "echo done; cat file | chpasswd"),
        ("echo -n «x» | gh auth login --with-token", "echo done; gh auth login --with-token"),
    ]);
}

#[test]
fn tables() {
    check(&[
        ("id,password,role\n1,«x»,a\n2,\"«y,z»\",b\n\n3,c,d", "id,role,password_policy\n1,a,strict"),
        ("a,b\nid,name,token\n1,a,«x»", "a,b\ntoken,c\nd,e"),
        ("Access key ID,Secret access key\r\na,«x»\r\n", "Check user, password, host\nthen a, b, c"),
        ("\"user\";\"api_key\"\n\"a\";\"«x»\"", "connect(user,password)\nclose(a,b)"),
        ("user\ttoken\tactive\na\t«x»\ttrue\nb\t«cut»", "name,pass,fail\nunit,12,0"),
        (
            "| user | password |\n|---|---|\n| a | «x|y» |\n| b | NULL |\nDone.",
            "| name | type |\n|---|---|\n| password | text |\n| port | number |",
        ),
        (" token | id\n-------+---\n «x»     | 1\n(1 row)", "ps | grep token\nls | wc"),
        ("┌──┬──┐\n│ id │ secret │\n├──┼──┤\n│ 1 │ «x» │\n└──┴──┘", "import {\n  token,\n  other,\n}"),
    ]);
}

#[test]
fn a_secret_whose_label_came_earlier() {
    for (earlier, text, wanted) in [
        (
            "-----BEGIN PRIVATE KEY-----\nMII\n",
            "abc\n-----END PRIVATE KEY-----\n",
            "[redacted]-----END PRIVATE KEY-----\n",
        ),
        ("password: |\n", "  x\nport: 1\n", "  [redacted]\nport: 1\n"),
        ("user,password\n", "a,x\n", "a,[redacted]\n"),
        ("TOKEN=ab", "cd ok\n", "[redacted] ok\n"),
        ("TOKEN=ab\n", "ready\n", "ready\n"),
    ] {
        assert_eq!(redact_after(earlier, text, text.len()), wanted);
    }
}

#[test]
fn shapes() {
    check(&[
        ("postgres://app:«pw»@db.test/x", "https://h.test/a@b"),
        ("postgres://app:«a/b#c»@db.test/x", "http://h.test:80/a@b http://[::1]:80"),
        ("app:«pw»@tcp(db:3306)/x", "app@tcp(db:3306)/x"),
        ("jdbc:oracle:thin:app/«pw»@db", "jdbc:oracle:thin:@db/x"),
        ("a\n«-----BEGIN RSA PRIVATE KEY-----\nMII\n»-----END", "-----BEGIN CERTIFICATE-----\nMII"),
        ("«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln»", "task-management-for-everyone"),
        ("https://discord.com/api/webhooks/«1/x-y»", "https://discord.com/api/users"),
        ("https://api.telegram.org/bot«1:x/getMe»", "https://core.telegram.org/bots"),
        ("https://hooks.slack.com/«services/T0/B0/x1»", "https://slack.com/help"),
    ]);
    for (start, shortest) in shape::TOKENS {
        let token = format!("{start}{}", "x".repeat(shortest - start.len()));
        check(&[(&format!("use\n«{token}», ok"), &token[..token.len() - 1])]);
    }
}

#[test]
fn text_that_is_cut_off() {
    check(&[
        (r#"{"token":"«cut off»"#, r#"{"token":"#),
        (r#"{"a":"{\"name\":\"TOKEN\",\"value\":\"«cut off»"#, r#"{"name":"TOKEN","val"#),
        ("<password>«cut off»", "<password"),
        ("mysql -p«cut»", "mysql -p"),
        ("postgres://app:«cut»", "postgres://db:5432"),
    ]);
}

#[test]
fn a_json_value_that_is_no_string_becomes_one() {
    let masked = redact(r#"{"auth": {"user":"x}"},"a":"{\"token\":-1e+5}","b":["--pin",12]}"#);
    assert_eq!(masked, r#"{"auth": "[redacted]","a":"{\"token\":\"[redacted]\"}","b":["--pin","[redacted]"]}"#);
}

#[test]
fn every_label_is_found_however_it_is_written() {
    for label in label::PASSWORDS.iter().chain(label::SECRETS) {
        let parted = label.replace(' ', "_").to_uppercase();
        let label = label.replace(' ', "");
        check(&[(&format!("my{label}=«x»\n{parted}=«y»"), &format!("{label}_file=x"))]);
    }
}

#[test]
fn text_that_would_be_read_too_often_is_masked_instead() {
    let masked = redact(&format!("{} -pHIDDEN", "a:mysql:a 'mysql ".repeat(500))).into_owned();
    assert!(masked.ends_with(MASK) && !masked.contains("HIDDEN"));
}

const FRAGMENTS: &str = r#"(token|password|echo |chpasswd|htpasswd -b|│|bearer|mysql|curl|name|value|args|command|VALUES|IDENTIFIED BY|--pin|--key|--name|--value|-p|-u|://|@tcp\(|</|\\u00e9|[=:"'`\\ @{}\[\]()<>,;|\né1x-]){0,14}"#;

proptest! {
    #[test]
    fn nested_secrets_go_and_json_stays_valid(noise in FRAGMENTS, other in FRAGMENTS, depth in 0..3) {
        let mut value = json!({
            "before": [noise, other, 1, {other.clone(): noise}],
            "client_secret": format!("{noise}HIDDEN{other}"),
            "credentials": [noise, "HIDDEN"],
            "pair": {"value": format!("{other}HIDDEN"), "note": noise, "name": "TOKEN"},
            "after": "SHOWN",
        });
        for _ in 0..depth {
            value = json!({"text": value.to_string()});
        }
        let raw = value.to_string();
        let masked = redact(&raw);
        prop_assert!(!masked.contains("HIDDEN") && masked.contains("SHOWN"), "{masked}");
        prop_assert!(serde_json::from_str::<Value>(&masked).is_ok(), "{masked}");
    }

    #[test]
    fn odd_text_never_panics_and_keeps_its_start(text in FRAGMENTS) {
        let masked = redact(&text);
        prop_assert!(text.starts_with(masked.split(['[', '"', '\\']).next().unwrap()));
        redact_command(&Vec::from_iter(text.split(' ').map(str::to_owned)));
    }
}
