//! Drives a headless Chromium through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
    "--window-size=1440,900",
];

/// A running Chromium with one tab.
pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    is_loaded: bool,
    /// The file that is open, which a reload needs.
    page: Option<NamedTempFile>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        let names = ["chromium", "chromium-browser", "google-chrome"];
        let program =
            names.into_iter().find_map(|name| which::which(name).ok()).expect("these tests need Chromium on PATH");
        let profile = tempfile::tempdir().unwrap();
        // It wants the pipe on descriptors 3 and 4.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]).arg(program).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();

        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Browser {
            process,
            answers,
            session: Value::Null,
            calls: 0,
            is_loaded: false,
            page: None,
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Any error in the page fails the test, and so does any request but for the page itself.
    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        match message["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Log.entryAdded" | "Page.javascriptDialogOpening" => panic!("{message:#}"),
            "Network.requestWillBeSent" => assert_eq!(message["params"]["type"], "Document", "{message:#}"),
            "Page.loadEventFired" => self.is_loaded = true,
            _ => {}
        }
        message
    }

    fn send(&mut self, method: &str, parameters: Value) -> std::io::Result<()> {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": parameters});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes())
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.send(method, parameters).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{message:#}");
                return message["result"].take();
            }
        }
    }

    pub fn open(&mut self, page: NamedTempFile) {
        self.is_loaded = false;
        self.call("Page.navigate", json!({"url": format!("file://{}", page.path().display())}));
        self.page = Some(page);
        while !self.is_loaded {
            self.receive();
        }
    }

    pub fn reload(&mut self) {
        self.is_loaded = false;
        self.call("Page.reload", json!({}));
        while !self.is_loaded {
            self.receive();
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        let two_frames = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))";
        self.call("Runtime.evaluate", json!({"expression": two_frames, "awaitPromise": true}));
    }

    /// With the mouse, so that whatever lies on top of the element gets the click.
    pub fn click(&mut self, selector: &str) {
        let centre = self.evaluate(&format!(
            "{{ const it = document.querySelector({}); it.scrollIntoView({{block: 'center'}});
                const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector)
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": centre[0], "y": centre[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut answer = self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{script}: {answer:#}");
        answer["result"]["value"].take()
    }

    /// Of every element that `selector` picks.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("[...document.querySelectorAll({})].map((it) => it.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    #[track_caller]
    pub fn shows(&mut self, selector: &str, words: &str) {
        let text = self.text(selector);
        assert!(text.contains(words), "`{selector}` does not show `{words}`, but:\n{text}");
    }

    /// The cells of the first row of values whose name matches `pattern`, in the halves of the warp that are active.
    pub fn values(&mut self, pattern: &str) -> Vec<String> {
        let script = format!(
            "{{ const rows = [...document.querySelectorAll('#values tr')].map((row) => [...row.cells].map((it) => it.textContent));
                const [wanted] = rows.find(([name]) => name.match({}));
                rows.flatMap(([name, ...cells]) => (name === wanted ? cells : [])) }}",
            json!(pattern)
        );
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// In the paths that `selector` picks.
    pub fn count_strokes(&mut self, selector: &str) -> usize {
        let paths = format!("[...document.querySelectorAll({})]", json!(selector));
        self.evaluate(&(paths + ".map((it) => it.getAttribute('d')).join()")).as_str().unwrap().matches('M').count()
    }

    pub fn press(&mut self, key: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({"type": kind, "key": key}));
        }
    }

    #[track_caller]
    pub fn press_until(&mut self, key: &str, selector: &str, words: &str) {
        for _ in 0..100 {
            if self.text(selector).contains(words) {
                return;
            }
            self.press(key);
        }
        self.shows(selector, words);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = Value::Null;
        // If it has ended already, there is nothing to close.
        _ = self.send("Browser.close", json!({}));
        _ = std::io::copy(&mut self.answers, &mut std::io::sink());
        _ = self.process.wait();
    }
}
