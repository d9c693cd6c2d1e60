//! A real terminal: keys go into a pseudo-terminal, and an emulator keeps what a person would see.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{Process, poll};

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    process: Process,
    keyboard: Box<dyn Write + Send>,
    emulator: Arc<Mutex<vt100::Parser>>,
    bells: Arc<AtomicUsize>,
    reader: JoinHandle<()>,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    /// Starts a sandbox's command as the leader of a new terminal session, at 80 by 24.
    pub fn spawn(command: &Command) -> Terminal {
        Terminal::sized(command, 80, 24)
    }

    pub fn sized(command: &Command, cols: u16, rows: u16) -> Terminal {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        for (name, value) in command.get_envs() {
            value.into_iter().for_each(|value| builder.env(name, value));
        }
        let pty = native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let child = pty.slave.spawn_command(builder).unwrap();
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0)));
        let (mut source, sink) = (pty.master.try_clone_reader().unwrap(), Arc::clone(&emulator));
        let bells = Arc::new(AtomicUsize::new(0));
        let heard = Arc::clone(&bells);
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                heard.fetch_add(memchr::memchr_iter(b'\x07', &buffer[..length]).count(), Ordering::SeqCst);
                sink.lock().unwrap().process(&buffer[..length]);
            }
        });
        let process = Process::of(child.process_id().unwrap());
        Terminal {
            child,
            process,
            keyboard: pty.master.take_writer().unwrap(),
            emulator,
            bells,
            reader,
            _master: pty.master,
        }
    }

    pub fn process(&self) -> Process {
        self.process
    }

    /// Types the text. Enter is `\r`, Esc is `\x1b` and Ctrl-C is `\x03`.
    pub fn send(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn screen(&self) -> String {
        let emulator = self.emulator.lock().unwrap();
        let screen = emulator.screen();
        screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
    }

    pub fn bells(&self) -> usize {
        self.bells.load(Ordering::SeqCst)
    }

    /// Gives the screen once it shows the text.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// Gives the screen once it shows all the texts. A frame arrives in parts, so one text says nothing of the others.
    #[track_caller]
    pub fn wait_for_all(&self, texts: &[&str]) -> String {
        self.wait_until(&texts.join(" and "), |screen| texts.iter().all(|text| screen.contains(text)))
    }

    /// Says yes to the console's plan once it is shown, and waits for the action's result line. An action's effect can
    /// show sooner, while its dialog still takes every key.
    #[track_caller]
    pub fn confirm(&mut self, result: &str) {
        self.wait_for("[ Cancel ]");
        self.send("y");
        self.wait_for(result);
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        let Some(screen) = poll(|| Some(self.screen()).filter(|screen| condition(screen))) else {
            panic!("gave up waiting for {what:?} on this screen:\n{}", self.screen())
        };
        screen
    }

    /// Waits for the program to exit and for its last output, and gives its status.
    #[track_caller]
    pub fn wait_exit(&mut self) -> u32 {
        let Some(status) = poll(|| self.child.try_wait().unwrap().filter(|_| self.reader.is_finished())) else {
            panic!("the program still holds this screen:\n{}", self.screen())
        };
        status.exit_code()
    }

    /// Whether the main screen and the cursor are back.
    pub fn is_restored(&self) -> bool {
        let emulator = self.emulator.lock().unwrap();
        !emulator.screen().alternate_screen() && !emulator.screen().hide_cursor()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.process.kill_tree();
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
