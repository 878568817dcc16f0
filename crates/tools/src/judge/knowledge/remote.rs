//! Clients whose harm depends on what they are told to send: HTTP and databases.

use std::net::Ipv4Addr;

use super::{Effect, touches};
use crate::judge::args::Args;
use crate::judge::places::Touch;
use crate::judge::{UNKNOWN, listed, program, reason};

const CURL_DATA: &str = "-d --data --data-ascii --data-binary --data-raw --data-urlencode";
const CURL_UPLOADS: &str = "-F --form --form-string -T --upload-file --json";
const CURL_WRITES: &str = "-o --output --output-dir -D --dump-header -c --cookie-jar";
const CURL_OTHERS: &str = "-X --request -H --header -A -b -C -e -E -K -m -r -u -U -w -x -y -Y -z --url --user \
                           --cookie --user-agent --write-out --max-time --connect-timeout --retry --retry-delay";
/// With one of these, a request may go elsewhere than its URL says.
const CURL_DETOURS: &str = "-x --proxy -K --config --resolve --connect-to --unix-socket --abstract-unix-socket";
const WGET_DATA: &str = "--post-data --post-file --body-data --body-file";
const WGET_WRITES: &str = "-O --output-document -P --directory-prefix";
const API_DATA: &str = "-f -F --field --raw-field --input";

const SQL_CHANGES: &str = "insert update delete drop alter create truncate grant revoke merge call";
const MONGO_CHANGES: &str = "insert insertone insertmany update updateone updatemany replaceone deleteone deletemany \
                             remove drop dropdatabase bulkwrite";
const REDIS_READS: &str = "ping info get mget keys scan type ttl exists dbsize strlen hget hgetall hkeys hlen llen \
                           lrange smembers scard zrange zcard xlen xrange monitor";

pub fn effects(name: &str, args: &[String], input: &str) -> Vec<Effect> {
    let (sends, written) = match name {
        "curl" => {
            let args = Args::parse(args, &[CURL_DATA, CURL_UPLOADS, CURL_WRITES, CURL_OTHERS].join(" "));
            let data = args.has(CURL_UPLOADS) || args.has(CURL_DATA) && !args.has("-G --get");
            let here = args.has("-O --remote-name") && !args.has("--output-dir");
            let written = args.values(CURL_WRITES).chain(here.then_some(".")).collect();
            let urls: Vec<_> = args.values("--url").chain(args.operands.iter().copied()).collect();
            let local = are_loopback(&urls) && !args.has(CURL_DETOURS);
            (!local && (data || args.values("-X --request").any(is_mutating)), written)
        }
        "wget" => {
            let args = Args::parse(args, &[WGET_DATA, WGET_WRITES, "--method --header -o -T -t -U"].join(" "));
            let here = !args.has(WGET_WRITES) && !args.has("--spider");
            let written = args.values(WGET_WRITES).chain(here.then_some(".")).collect();
            let local = are_loopback(&args.operands) && !args.has("-i --input-file -e --execute");
            (!local && (args.has(WGET_DATA) || args.values("--method").any(is_mutating)), written)
        }
        "http" | "https" | "xh" => {
            let operands = Args::parse(args, "-a --auth -o --output").operands;
            let method = operands.first().is_some_and(|word| listed("POST PUT PATCH DELETE", &word.to_uppercase()));
            let field = |item: &&str| item.contains('=') && !item.contains("==") && !item.contains(['/', '?']);
            let local = operands.get(usize::from(method)).is_some_and(|url| are_loopback(&[url]));
            (!local && (method || !input.is_empty() || operands.iter().skip(1).any(field)), Vec::new())
        }
        "gh" | "glab" if args.first().is_some_and(|first| first == "api") => (api_sends(args), Vec::new()),
        _ => return database(name, args, input).into_iter().collect(),
    };
    let harm = sends.then(|| Effect::Harm(reason("sends data to a server", name)));
    harm.into_iter().chain(touches(Touch::Write, written)).collect()
}

fn are_loopback(urls: &[&str]) -> bool {
    let is_loopback = |url: &&str| {
        let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://")).unwrap_or(url);
        let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
        let is_port = |port: &str| port == UNKNOWN || port.parse::<u16>().is_ok();
        let host = authority.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(authority, |(host, _)| host);
        listed("localhost [::1]", host) || host.parse().is_ok_and(|address: Ipv4Addr| address.is_loopback())
    };
    !urls.is_empty() && urls.iter().all(is_loopback)
}

fn is_mutating(method: &str) -> bool {
    !listed("GET HEAD OPTIONS", &method.to_uppercase())
}

/// A field makes it a POST unless a method is named. GraphQL posts its queries too.
fn api_sends(args: &[String]) -> bool {
    let args = Args::parse(args, &format!("{API_DATA} -X --method -H -q -t"));
    if args.operands.contains(&"graphql") {
        return args.has("--input") || args.values(API_DATA).any(|field| field.contains("mutation"));
    }
    args.values("-X --method").next().map_or(args.has(API_DATA), is_mutating)
}

fn database(name: &str, args: &[String], input: &str) -> Option<Effect> {
    let says = |verbs: &str| {
        let texts = args.iter().map(String::as_str).chain([input]);
        let mut words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.any(|word| listed(verbs, &word.to_ascii_lowercase()))
    };
    // Statements that come from a file or another program cannot be read.
    let unseen = || input.starts_with(UNKNOWN) || Args::parse(args, "-c -e -d -h -p -U -u").has("-f --file");
    let flushes = |args: &[String]| args.first().is_some_and(|order| listed("flush reset_db", order));
    let changes = match name {
        "manage.py" | "django-admin" | "django" => flushes(args),
        "python" | "python3" => {
            matches!(Args::leading(args, "").1, [script, rest @ ..] if program(script) == "manage.py" && flushes(rest))
        }
        "psql" | "mysql" | "mariadb" | "clickhouse-client" | "cqlsh" => says(SQL_CHANGES) || unseen(),
        "mongo" | "mongosh" => says(MONGO_CHANGES) || unseen(),
        "redis-cli" | "valkey-cli" => match Args::leading(args, "-h -p -n -a -u -s --pattern").1.first() {
            Some(command) => !listed(REDIS_READS, &command.to_ascii_lowercase()),
            None => !input.is_empty(),
        },
        "sqlite3" | "duckdb" if says(SQL_CHANGES) || unseen() => {
            return args.iter().find(|arg| !arg.starts_with('-')).map(|file| Effect::Touch(Touch::Write, file.clone()));
        }
        _ => false,
    };
    changes.then(|| Effect::Harm(reason("changes a database", name)))
}
