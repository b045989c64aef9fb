//! Our declarations against the headers of the oldest and the newest CUPTI.

use std::fmt::Write;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use cupti_sys::*;
use tracer_tests::{Run, repository};

fn size<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

/// Each struct that the library reads, with the offset and size of each field that it reads.
macro_rules! fields {
    ($($record:ident: $($field:ident)*;)*) => {
        [$((stringify!($record), vec![$((stringify!($field), offset_of!($record, $field), size(|record: &$record| &record.$field))),*])),*]
    };
}

type Field = (&'static str, usize, usize);

fn read_fields() -> Vec<(&'static str, Vec<Field>)> {
    fields! {
        CUpti_ActivityKernel8: kind start end deviceId contextId streamId correlationId graphNodeId graphId name
            gridX gridY gridZ blockX blockY blockZ registersPerThread staticSharedMemory dynamicSharedMemory localMemoryPerThread
            cacheConfig isSharedMemoryCarveoutRequested sharedMemoryCarveoutRequested;
        CUpti_ActivityUnifiedMemoryCounter2: counterKind value start end address srcId dstId flags;
        CUpti_ActivityMemcpy5: start end deviceId contextId streamId correlationId graphNodeId graphId copyKind srcKind dstKind bytes;
        CUpti_ActivityMemcpyPtoP4: start end deviceId contextId streamId correlationId graphNodeId graphId copyKind srcKind dstKind bytes
            srcDeviceId dstDeviceId;
        CUpti_ActivityMemset4: start end deviceId contextId streamId correlationId graphNodeId graphId bytes value;
        CUpti_ActivityGraphTrace: start end deviceId contextId streamId correlationId graphId;
        CUpti_ActivityMemory3: memoryOperationType memoryKind address bytes timestamp deviceId memoryPoolConfig;
        CUpti_ActivityMemoryPool2: memoryPoolOperationType address size timestamp deviceId;
        CUpti_ActivityDevice4: id uuid migUuid isMigEnabled isCudaVisible name computeCapabilityMajor computeCapabilityMinor
            numMultiprocessors globalMemorySize maxWarpsPerMultiprocessor maxBlocksPerMultiprocessor
            maxRegistersPerMultiprocessor maxSharedMemoryPerMultiprocessor;
        CUpti_ActivityOverhead: overheadKind objectKind objectId start end;
        CUpti_ActivityJit2: jitOperationType start end;
        CUpti_ActivityAPI: start end;
        CUpti_ActivitySynchronization: start end;
        CUpti_ActivityMarker2: timestamp;
        CUpti_CallbackData: callbackSite functionParams functionReturnValue symbolName context contextUid correlationId;
        CUpti_ResourceData: context resourceHandle resourceDescriptor;
        CUpti_ModuleResourceData: cubinSize;
    }
    .into()
}

pub fn install(version: &str, wheels: &[&str]) -> PathBuf {
    let folder = repository("target/tools").join(format!("cupti-{version}"));
    if !folder.exists() {
        let partial = folder.with_extension("partial");
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "-q", "--no-deps", "--upgrade", "--target"])
            .arg(&partial)
            .args(wheels);
        let run = Run::new(&mut pip);
        assert!(run.status.success(), "{}", run.stderr);
        std::fs::rename(partial, &folder).unwrap();
    }
    folder
}

/// The folder that they are installed in.
pub fn newest_wheels() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    let wheels =
        ["nvidia-cuda-cupti==13.5.76", "nvidia-cuda-runtime==13.5.*", "nvidia-cuda-crt==13.5.*"];
    FOLDER.get_or_init(|| install("13.5", &wheels))
}

fn include_folders(folder: &Path) -> Vec<PathBuf> {
    files(&folder.join("nvidia"))
        .map(|package| package.join("include"))
        .filter(|include| include.is_dir())
        .collect()
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// Each function of the driver that the library wraps, with the sizes of its arguments.
fn wrapped_functions() -> Vec<(String, Vec<usize>)> {
    let table =
        std::fs::read_to_string(repository("injector/src/entry/driver/functions.rs")).unwrap();
    let (mut functions, mut twin) = (Vec::new(), None);
    for line in table.lines().map(str::trim) {
        if line.starts_with("static ") {
            twin = line.split('"').nth(1);
        } else if let Some((names, arguments)) =
            line.split_once(": (").filter(|_| line.starts_with('"'))
        {
            let size = |argument: &str| if argument.ends_with("u32") { 4 } else { 8 };
            let sizes =
                Vec::from_iter(arguments.trim_end_matches(");").split_terminator(',').map(size));
            for name in names.split(' ').map(|name| name.trim_matches('"')) {
                let suffixes = [""].into_iter().chain(twin);
                functions.extend(suffixes.map(|suffix| (format!("{name}{suffix}"), sizes.clone())));
            }
        }
    }
    functions
}

fn check(wheels: &Path, is_newest: bool) {
    let includes: Vec<_> =
        include_folders(wheels).iter().map(|folder| format!("-I{}", folder.display())).collect();
    let compile = |flag: &str, source: &str| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("check.c"),
            format!("#include <stddef.h>\n#include <cupti.h>\n{source}"),
        )
        .unwrap();
        let run =
            Run::within(folder, Command::new("cc").args(["-w", flag, "check.c"]).args(&includes));
        assert!(run.status.success(), "{}", run.stderr);
        run.stdout
    };
    let headers = compile("-E", "");
    let names: std::collections::HashSet<_> =
        headers.split(|c: char| !c.is_alphanumeric() && c != '_').collect();

    let mut source = String::new();
    let mut holds = |claim: String| writeln!(source, "_Static_assert({claim}, \"\");").unwrap();
    for (record, fields) in read_fields() {
        // CUPTI writes the newest version of each record that its headers have.
        let stem = record.trim_end_matches(|c: char| c.is_ascii_digit());
        let versions = (2..30).map(|number| format!("{stem}{number}"));
        let newest = versions.rev().find(|name| names.contains(&**name)).unwrap_or(stem.into());
        for (field, offset, size) in fields {
            holds(format!(
                "offsetof({newest}, {field}) == {offset} && sizeof((({newest} *)0)->{field}) == {size}"
            ));
        }
    }
    // Every constant and every call's arguments that both sides declare.
    let declared = std::fs::read_to_string(repository("cupti-sys/src/generated.rs")).unwrap();
    let declared: String = declared.split_whitespace().collect();
    for constant in declared.split("pubconstCUPTI_").skip(1) {
        let (name, rest) = constant.split_once(':').unwrap();
        let (name, value) = (format!("CUPTI_{name}"), rest.split(['=', ';']).nth(1).unwrap());
        if names.contains(&*name) && !["_COUNT", "_SIZE"].iter().any(|end| name.ends_with(end)) {
            holds(format!("{name} == {value}"));
        }
    }
    for assertion in declared.split("offset_of!(cu").skip(1) {
        let [record, field, _, offset, ..] =
            assertion.split([',', ')', '-', ']']).collect::<Vec<_>>()[..]
        else {
            continue;
        };
        if names.contains(&*format!("cu{record}")) {
            holds(format!(
                "offsetof(struct cu{record}, {field}) == {}",
                offset.trim_end_matches("usize")
            ));
        }
    }
    for (function, sizes) in wrapped_functions() {
        let start = format!("typedef struct {function}_params_st {{");
        let Some((_, rest)) = headers.split_once(&start) else {
            assert!(sizes.is_empty() || !is_newest, "CUDA has no {function}");
            continue;
        };
        let declarations = rest.split_once('}').unwrap().0.split_terminator(';');
        let fields: Vec<_> = declarations
            .filter_map(|field| field.trim().rsplit([' ', '*']).find(|word| !word.is_empty()))
            .collect();
        assert_eq!(fields.len(), sizes.len(), "{function} takes {fields:?}");
        for (field, size) in fields.into_iter().zip(sizes) {
            holds(format!("sizeof((({function}_params *)0)->{field}) == {size}"));
        }
    }
    assert!(
        source.lines().count() > 700 && source.contains("cuLaunchKernel_params_st, hStream"),
        "{source}"
    );
    compile("-fsyntax-only", &source);
}

#[test]
fn the_oldest() {
    check(
        &install(
            "11.8",
            &[
                "nvidia-cuda-cupti-cu11==11.8.87",
                "nvidia-cuda-runtime-cu11==11.8.89",
                "nvidia-cuda-nvcc-cu11==11.8.89",
            ],
        ),
        false,
    );
}

#[test]
fn the_newest() {
    check(newest_wheels(), true);
}
