//! The desktop window.

use crate::picture::Theme;
use crate::ui::{Dialogs, Files, Request, Viewer};
use std::path::PathBuf;
use std::sync::Arc;

struct SystemDialogs;

impl Dialogs for SystemDialogs {
    fn choose_traces(&self) -> Option<Vec<PathBuf>> {
        let dialog = rfd::FileDialog::new().set_title("Open traces");
        let dialog = dialog.add_filter("Traces", &["sscope", "json", "gz"]);
        dialog.add_filter("All files", &["*"]).pick_files()
    }

    fn choose_output(&self, name: &str) -> Option<PathBuf> {
        let dialog = rfd::FileDialog::new().set_title("Export");
        dialog.set_file_name(name).save_file()
    }
}

impl eframe::App for Viewer {
    fn ui(&mut self, ui: &mut egui::Ui, _: &mut eframe::Frame) {
        self.show(ui);
    }
}

/// Opens what is asked for, if anything, and returns when the window is closed. With no `theme` it
/// follows the desktop's.
pub fn run(files: Arc<dyn Files>, request: Request, theme: Option<Theme>) -> Result<(), String> {
    let viewport = egui::ViewportBuilder::default()
        .with_app_id("streamscope")
        .with_inner_size([1440.0, 900.0])
        .with_min_inner_size([800.0, 480.0]);
    let options = eframe::NativeOptions {
        viewport,
        ..eframe::NativeOptions::default()
    };
    let create = move |creation: &eframe::CreationContext| {
        let mut viewer = Viewer::new(&creation.egui_ctx, files, Arc::new(SystemDialogs));
        match theme {
            Some(Theme::Light) => creation.egui_ctx.set_theme(egui::Theme::Light),
            Some(Theme::Dark) => creation.egui_ctx.set_theme(egui::Theme::Dark),
            None => {}
        }
        viewer.open(request);
        Ok(Box::new(viewer) as Box<dyn eframe::App>)
    };
    eframe::run_native("streamscope", options, Box::new(create)).map_err(|error| error.to_string())
}
