//! Tells from a command's words whether it is a check, of what kind, and of how much.

use CheckKind::*;

use crate::reading::one_of;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CheckKind {
    Test,
    Build,
    Lint,
    Types,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Invocation {
    /// Such as `pytest` or `cargo test`. The JavaScript package managers all count as `npm`.
    pub(crate) tool: String,
    /// What it checks, and after that what else its passing shows.
    pub(crate) kinds: &'static [CheckKind],
    /// Whether it runs whatever the project has told it to, which may be any other tool.
    pub(crate) is_wrapper: bool,
    /// The files, packages and filters that it was limited to.
    pub(crate) targets: Vec<String>,
    /// Whether it only lists, explains or pretends.
    pub(crate) is_rehearsal: bool,
}

const COMPILED_TESTS: &[CheckKind] = &[Test, Build, Types];
const COMPILE: &[CheckKind] = &[Build, Types];

/// Programs that are a check whatever follows them.
fn kinds_of_program(name: &str) -> Option<&'static [CheckKind]> {
    Some(match name {
        "pytest" | "unittest" | "jest" | "vitest" | "mocha" | "rspec" | "phpunit" | "ctest" | "tox" | "nox"
        | "nextest" | "bats" | "minitest" | "pest" | "karma" | "busted" | "prove" | "gotestsum" => &[Test],
        "ruff" | "flake8" | "pylint" | "eslint" | "rubocop" | "golangci-lint" | "shellcheck" | "staticcheck"
        | "stylelint" | "swiftlint" | "ktlint" | "prettier" | "biome" | "hadolint" | "yamllint" | "rustfmt"
        | "gofmt" | "isort" | "phpcs" | "pre-commit" | "clang-tidy" | "tflint" | "markdownlint" | "detekt"
        | "checkstyle" | "credo" | "luacheck" | "lintr" | "solhint" | "oxlint" | "standardrb" | "sqlfluff"
        | "cppcheck" | "bandit" => &[Lint],
        "clippy" | "vet" => &[Lint, Build, Types],
        "mypy" | "pyright" | "phpstan" | "psalm" | "dialyzer" | "sorbet" | "svelte-check" => &[Types, Lint],
        "tsc" | "vue-tsc" => &[Types, Build],
        "gcc" | "g++" | "clang" | "clang++" | "javac" | "rustc" | "webpack" | "ninja" | "msbuild" | "py_compile"
        | "compileall" => COMPILE,
        _ => return None,
    })
}

/// What a subcommand, a target or a script is for, going by its name.
fn kinds_of_task(task: &str) -> Option<&'static [CheckKind]> {
    let task = task.to_lowercase();
    let has = |names: &[&str]| task.split(|c: char| !c.is_alphanumeric()).any(|part| names.contains(&part));
    Some(match () {
        () if has(&["typecheck", "type", "types", "tsc", "mypy"]) => &[Types, Build],
        () if has(&["fmt", "format", "analyze", "validate"])
            || ["lint", "clippy", "spotless", "checkstyle", "detekt", "rubocop"]
                .iter()
                .any(|name| task.contains(name)) =>
        {
            &[Lint]
        }
        () if has(&["test", "tests", "spec", "e2e", "coverage", "runtest", "runtests"]) || task.ends_with("test") => {
            COMPILED_TESTS
        }
        () if has(&["build", "compile", "assemble", "all", "package"]) => COMPILE,
        () if has(&["check", "checks", "ci", "verify"]) => &[Test, Build, Types, Lint],
        () => return None,
    })
}

impl Invocation {
    /// A tool that prose names, such as "pytest".
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        if let "cypress" | "playwright" = name {
            return Self::of_words(&[name.into(), if name == "cypress" { "run" } else { "test" }.into()]);
        }
        let kinds = kinds_of_program(name)
            .filter(|_| !matches!(name, "prove" | "pest" | "karma" | "busted" | "ninja" | "bats" | "bandit"))?;
        Some(Self { tool: name.into(), kinds, is_wrapper: false, targets: Vec::new(), is_rehearsal: false })
    }

    pub(crate) fn of_words(words: &[String]) -> Option<Self> {
        let words = unwrap(words);
        let (first, rest) = words.split_first()?;
        let program = first.rsplit('/').next().unwrap_or(first);
        let plain: Vec<_> = rest
            .iter()
            .map(String::as_str)
            .filter(|word| !word.starts_with(['-', '+']) && !word.contains('='))
            .collect();
        let has = |flag: &str| rest.iter().any(|word| word == flag);
        let after = |task: &str| &rest[rest.iter().position(|word| word == task).map_or(0, |at| at + 1)..];
        let task = || {
            plain
                .iter()
                .filter_map(|task| Some((*task, kinds_of_task(task)?)))
                .min_by_key(|(_, kinds)| kinds[0] != Test)
        };

        let (tool, kinds, is_wrapper, arguments) = match (program, plain.first().copied()) {
            ("black", _) if has("--check") => (program.into(), &[Lint][..], false, rest),
            _ if let Some(kinds) = kinds_of_program(program) => (program.into(), kinds, false, rest),
            ("cargo" | "go" | "mix", Some(tool)) if let Some(kinds) = kinds_of_program(tool) => {
                (tool.into(), kinds, false, after(tool))
            }
            ("cargo", Some("check")) | ("cmake", _) if program == "cargo" || has("--build") => {
                (format!("{program} build"), COMPILE, false, rest)
            }
            (
                "cargo" | "go" | "dotnet" | "swift" | "mix" | "deno" | "dart" | "flutter" | "zig" | "stack" | "cabal"
                | "bazel" | "rails" | "playwright" | "vite" | "next" | "docker" | "terraform" | "manage.py" | "artisan"
                | "meson" | "dune" | "lein",
                Some(task),
            ) => (format!("{program} {task}"), kinds_of_task(task)?, false, after(task)),
            ("node", _) if has("--test") => ("node".into(), &[Test][..], false, rest),
            ("cypress", Some("run")) => (program.into(), &[Test][..], false, rest),
            ("make" | "gmake", _)
                if plain.iter().all(|word| word.parse::<u32>().is_ok() || *word == "clean") && plain != ["clean"] =>
            {
                ("make".into(), COMPILE, true, &[][..])
            }
            ("mvn" | "mvnw" | "gradle" | "gradlew", _)
                if plain.iter().any(|goal| ["package", "install", "verify", "build"].contains(goal)) =>
            {
                let skips_tests = has("-x") || rest.iter().any(|word| word.contains("skip"));
                (
                    program.trim_end_matches('w').into(),
                    if skips_tests { COMPILE } else { COMPILED_TESTS },
                    true,
                    &[][..],
                )
            }
            ("npm", Some("ci" | "install")) => return None,
            (
                "npm" | "pnpm" | "yarn" | "bun" | "make" | "just" | "task" | "rake" | "mvn" | "mvnw" | "gradle"
                | "gradlew" | "sbt" | "composer" | "xcodebuild" | "nx" | "turbo" | "hatch",
                _,
            ) => {
                let family =
                    if ["pnpm", "yarn", "bun"].contains(&program) { "npm" } else { program.trim_end_matches('w') };
                let (task, kinds) = task()?;
                // JavaScript's tests run without a build.
                let kinds = if family == "npm" && kinds == COMPILED_TESTS { &[Test] } else { kinds };
                (format!("{family} {task}"), kinds, true, if has("--filter") || has("-w") { rest } else { after(task) })
            }
            _ if Self::is_script(first) && (first.starts_with("./") || words.len() > 1 || first.contains('.')) => {
                (program.into(), kinds_of_task(program)?, true, rest)
            }
            // Any other tool with a subcommand of the usual name, as in `forge test`.
            (_, Some(task @ ("test" | "runtest" | "build" | "lint"))) if !Self::is_utility(program) => {
                (format!("{program} {task}"), kinds_of_task(task)?, false, after(task))
            }
            _ => return None,
        };
        let pretends = |word: &String| {
            one_of!(text word,
                "--help" "-h" "--version" "-V" "--dry-run" "--collect-only" "--co" "--list" "-list" "--listTests"
                "--list-tests" "--fixtures" "--showConfig" "--print-config" "-DskipTests"
            ) || (word == "-n" && matches!(program, "make" | "just"))
                || (word == "-N" && program == "ctest")
        };
        let (kinds, is_rehearsal) = match kinds {
            [Test, ..] if has("--no-run") => (COMPILE, false),
            [Test, ..] => (kinds, rest.iter().any(pretends)),
            _ => (kinds, rest.iter().any(|word| pretends(word) && word != "-DskipTests")),
        };
        // One run may be of several tasks, as in `make lint test`.
        let has_task =
            |kind| is_wrapper && plain.iter().any(|task| kinds_of_task(task).is_some_and(|it| it[0] == kind));
        let kinds = if kinds[0] == Test && has_task(Lint) { &[Test, Build, Types, Lint] } else { kinds };
        let filters = rest.iter().filter(|word| word.starts_with("-Dtest=")).cloned();
        let is_task = |word: &String| {
            is_wrapper && kinds_of_task(word).is_some_and(|it| it[0] != Test) && !word.contains(['/', '.'])
        };
        let targets = if kinds[0] == Test {
            targets(arguments).filter(|it| !is_task(it)).chain(filters).collect()
        } else {
            Vec::new()
        };
        Some(Self { tool, kinds, is_wrapper, targets, is_rehearsal })
    }

    /// A program of the project's own that turned out to print like a test runner.
    pub(super) fn script(words: &[String]) -> Self {
        let tool = unwrap(words).first().cloned().unwrap_or_default();
        Self { tool, kinds: &[Test], is_wrapper: true, targets: Vec::new(), is_rehearsal: false }
    }

    /// A tool of an MCP server.
    pub(super) fn of_remote(name: &str) -> Option<Self> {
        let kinds = kinds_of_task(name)
            .filter(|_| !["get", "list", "read", "search"].iter().any(|verb| name.starts_with(verb)))?;
        Some(Self { tool: name.into(), kinds, is_wrapper: true, targets: Vec::new(), is_rehearsal: false })
    }

    pub(super) fn is_project_program(words: &[String]) -> bool {
        unwrap(words).first().is_some_and(|first| !Self::is_utility(first))
    }

    /// It runs nothing of the project's, whatever it prints.
    fn is_utility(program: &str) -> bool {
        one_of!(text program,
            "echo" "printf" "cat" "head" "tail" "less" "grep" "rg" "sed" "awk" "ls" "find" "tree" "wc" "cd"
            "mkdir" "touch" "rm" "cp" "mv" "git" "gh" "curl" "which" "true" "tee" "diff" "stat" "du" "set"
            "export" "source" "sleep" "jq" "-c" "-e"
        )
    }

    fn is_script(word: &str) -> bool {
        word.starts_with("./")
            || word.starts_with("bin/")
            || [".sh", ".py", ".js", ".rb", ".mjs"].iter().any(|extension| word.ends_with(extension))
    }
}

/// Without the words that only say how to start the real program.
fn unwrap(mut words: &[String]) -> &[String] {
    loop {
        let word = |at: usize| words.get(at).map_or("", |word| word.rsplit('/').next().unwrap_or(word));
        let is_interpreter = word(0).starts_with("python") || ["bash", "sh", "ruby", "php", "node"].contains(&word(0));
        let skipped = match (word(0), word(1)) {
            (_, "-m") if is_interpreter => 2,
            (_, script) if is_interpreter && !script.is_empty() && !script.starts_with('-') => 1,
            ("timeout", _)
            | ("uv" | "poetry" | "pipenv" | "pdm" | "coverage", "run")
            | ("bundle" | "pnpm" | "npm", "exec") => 2,
            ("pnpm" | "yarn" | "bun", tool) if kinds_of_program(tool).is_some() => 1,
            ("env" | "time" | "sudo" | "nice" | "npx" | "bunx" | "uvx" | "xvfb-run" | "exec" | "--yes" | "-y", _) => 1,
            _ if words.first().is_some_and(|first| first.contains('=') && !first.starts_with('-')) => 1,
            _ => return words,
        };
        words = &words[skipped.min(words.len())..];
    }
}

fn targets(arguments: &[String]) -> impl Iterator<Item = String> {
    let narrows = |flag: &str| {
        one_of!(text flag,
            "-k" "-m" "-run" "-t" "-p" "--package" "--test" "--tests" "--filter" "--grep" "-g" "-R" "-e"
            "--testNamePattern" "--spec"
        )
    };
    let is_everything = |word: &str| {
        matches!(
            word.trim_start_matches("./").trim_matches('/'),
            "" | "." | "..." | "tests" | "test" | "spec" | "src" | "run" | "discover" | "--"
        ) || word.parse::<f32>().is_ok()
    };
    arguments.iter().enumerate().filter_map(move |(at, word)| {
        let previous = arguments[..at].last().map_or("", String::as_str);
        match word.split_once('=') {
            Some((flag, value)) => narrows(flag).then(|| value.into()),
            None if matches!(&**word, "--lib" | "--doc" | "--lf") => Some(word.clone()),
            None if word.starts_with('-') || is_everything(word) => None,
            // It may be the value of an option, such as `-n auto`.
            None if previous.starts_with('-')
                && previous != "--"
                && !narrows(previous)
                && !word.contains(['/', '.'])
                && !matches!(previous, "-q" | "-v" | "-x") =>
            {
                None
            }
            None => Some(word.clone()),
        }
    })
}
