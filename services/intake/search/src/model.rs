//! A sentence-embedding model in ONNX form, run on this machine.

use std::{error::Error, num::NonZero, sync::Arc, thread::available_parallelism};

use rayon::prelude::*;
use rten::{ModelOptions, RunOptions, ThreadPool};
use rten_tensor::{NdTensor, prelude::*};
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};

use crate::vectors::Vector;

/// What small models are trained to read.
const MOST_TOKENS: usize = 256;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub struct Model {
    network: rten::Model,
    tokenizer: Tokenizer,
    /// Apart, so that a question never queues behind a backlog.
    for_questions: Arc<ThreadPool>,
    for_passages: Arc<ThreadPool>,
}

impl Model {
    /// Takes the contents of `model.onnx` and `tokenizer.json`.
    pub fn load(network: Vec<u8>, tokenizer: &str) -> Result<Self> {
        let network = ModelOptions::with_all_ops().prepack_weights(true).load(network)?;
        let cores = available_parallelism().map_or(1, NonZero::get);
        let pool = |threads| Arc::new(ThreadPool::with_num_threads(threads));
        Ok(Self {
            network,
            tokenizer: tokenizers::from_str(tokenizer)?,
            for_questions: pool(cores),
            for_passages: pool(cores.min(4)),
        })
    }

    pub fn question(&self, text: &str) -> Result<Vector> {
        self.embed(text, &self.for_questions)
    }

    /// One at a time: in a quantised model, a text's vector would depend on its neighbours in a batch.
    pub fn passages(&self, texts: &[String]) -> Result<Vec<Vector>> {
        self.for_passages
            .run(|| texts.par_iter().map(|text| self.embed(text, &self.for_passages)).collect())
    }

    fn tokens(&self, text: &str) -> Result<Vec<i32>> {
        let (mut truncation, mut options) = (TruncationParams::default(), EncodeOptions::default());
        truncation.max_length = MOST_TOKENS;
        (options.truncation, options.padding) = (truncation.into(), Override::Off);
        let encodings = self.tokenizer.encode(text, &options).wait()?;
        Ok(encodings.iter().flat_map(|it| it.ids()).map(|id| *id as i32).collect())
    }

    fn embed(&self, text: &str, pool: &Arc<ThreadPool>) -> Result<Vector> {
        pool.run(|| {
            let tokens = self.tokens(text)?;
            let shape = [1, tokens.len()];
            let inputs = [
                ("input_ids", NdTensor::from_data(shape, tokens)),
                ("attention_mask", NdTensor::full(shape, 1)),
                ("token_type_ids", NdTensor::zeros(shape)),
            ];
            let inputs = inputs
                .into_iter()
                .filter_map(|(name, tensor)| Some((self.network.find_node(name)?, tensor.into())));
            let output = *self.network.output_ids().first().ok_or("the model has no output")?;
            let options = RunOptions::default().with_thread_pool(Some(pool.clone()));
            let [states] = self.network.run_n(inputs.collect(), [output], Some(options))?;
            let states: NdTensor<f32, 3> = states.try_into()?;
            let mut sum = vec![0.0; states.size(2)];
            for state in states.to_vec().chunks_exact(sum.len()) {
                sum.iter_mut().zip(state).for_each(|(sum, value)| *sum += value);
            }
            Ok(Vector::new(&sum))
        })
    }
}
